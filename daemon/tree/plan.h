/* The plan that the root makes at a start, from every store's report. safety.h decides whether the
 * job may start and whose state wins. This module builds the rest on that verdict: the new roster,
 * the keepers, the watermarks to replay from, and the settlement. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/tree/node.h"
#include "daemon/tree/roster.h"
#include "proto/error.h"

#define MAX_KEEPERS 3

struct planning {
    const struct node_setup *setup;
    Piece__Report **reports; /* plan_make sorts them by rank and place */
    size_t report_count;

    /* plan_make fills these in. The plan points into the arena and the reports. The caller frees
     * the arena and `losses` after any outcome. */
    struct arena arena;
    Piece__Plan plan;
    struct roster *roster; /* the caller's, and empty before the call */
    VEC(char *) losses;    /* messages about what --accept-loss gave up; the text is in the arena */
};

/* Returns false if the job must not start. The error then tells the operator what to do. */
bool plan_make(struct planning *planning, struct error *error);

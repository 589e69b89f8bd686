/* The root's decision at a start, from every store's report: whether the job may run, its
 * generation, whose state wins, and who keeps it from now on. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/tree/node.h"
#include "daemon/tree/roster.h"
#include "proto/error.h"

#define MAX_KEEPERS 3

struct planning {
    const struct node_setup *setup;
    Piece__Report **reports; /* sorted here */
    size_t report_count;

    /* Filled in. The plan points into the arena and the reports. */
    struct arena arena;
    Piece__Plan plan;
    struct roster *roster;
    VEC(char *) losses; /* what --accept-loss gave up, in the arena */
};

/* False if the job must not start; the error says what to do. */
bool plan_make(struct planning *planning, struct error *error);

/* The plan that the root makes at a start, from every store's report. safety.h decides whether the
 * job may start and whose state wins. This module builds the rest on that verdict: the new roster,
 * the voters and keepers, the settings, the watermarks to replay from, and the settlement. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/tree/node.h"
#include "daemon/tree/roster.h"
#include "proto/error.h"

#define MAX_KEEPERS 3

struct planning {
    const Piece__Join *join;
    uint64_t job_id;
    Piece__Settings *settings; /* the root's own */
    struct instant now;
    Piece__Report **reports; /* plan_make sorts them by rank and place */
    size_t report_count;

    /* plan_make fills these in. The plan points into the arena, the roster and the reports. The
     * caller frees the arena and `notices` after any outcome. */
    struct arena arena;
    Piece__Plan plan;
    struct roster *roster; /* the caller's, and empty before the call */
    VEC(char *) notices;   /* for the log, about a take-over and losses; the text is in the arena */
    /* For lasting nodes, by rank: for how long the job will have all of the node's samples. */
    int64_t *covered_for_us;
};

/* Returns false if the job must not start. The error then tells the operator what to do. */
bool plan_make(struct planning *planning, struct error *error);

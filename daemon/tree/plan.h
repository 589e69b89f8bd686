/* The plan that the root makes at a start, from every store's report. safety.h decides whether the
 * job may start and whose state wins. This module builds the rest on that verdict: the new roster,
 * the voters and keepers, the settings, the watermarks to replay from, and the settlement. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/tree/node.h"
#include "daemon/tree/roster.h"
#include "proto/error.h"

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

static inline bool ranks_have(const uint32_t *ranks, size_t count, uint32_t rank)
{
    for (size_t i = 0; i < count; i++)
        if (ranks[i] == rank)
            return true;
    return false;
}

/* Whether the rank holds the whole history in memory. A later job may need the state of any keeper
 * or voter, and the root decides what goes to the archive. */
static inline bool plan_has_holder(const Piece__Plan *plan, uint32_t rank)
{
    return rank == 0 || ranks_have(plan->keepers, plan->n_keepers, rank) ||
           ranks_have(plan->voters, plan->n_voters, rank) ||
           ranks_have(plan->old_voters, plan->n_old_voters, rank);
}

/* Steps that several scenarios take. */
#pragma once

#include "tests/sim/ledger.h"

static inline void push_everywhere(struct world *world)
{
    for (int rank = 0; rank < world->job.size; rank++)
        push(rank_of(world, rank));
}

static inline int any_rank(struct world *world)
{
    return (int)pick(world, (size_t)world->job.size);
}

static inline struct tiers any_history(struct world *world)
{
    static const struct tiers choices[] = {
        {0}, {1, {4}, {30}}, {2, {2, 3}, {20, 100}}, {3, {3, 2, 8}, {10, 40, 400}}};
    return choices[pick(world, LENGTH(choices))];
}

static inline int64_t any_skew_us(struct world *world)
{
    static const int64_t skews_us[] = {0, 0, 0, 300, -300, 20 * MS, -SECOND, 3600 * SECOND};
    return skews_us[pick(world, LENGTH(skews_us))];
}

static inline void check_everywhere(struct world *world)
{
    run_until(world, clients_are_done(world));
    uint64_t epoch = fresh(world, any_rank(world))->epoch;
    ledger_check_all(world, rank_of(world, 0)->snapshot);
    /* The ledger compares each node's bits with the root's as it gets there. */
    for (int rank = 0; rank < world->job.size; rank++)
        run_until(world, rank_of(world, rank)->snapshot->epoch >= epoch);
}

/* Returns the most deltas in any journal of the job. A trim that waits for the next write counts as
 * done. */
static inline uint64_t longest_journal(struct world *world)
{
    uint64_t longest = 0;
    for (int rank = 0; rank < world->job.size; rank++) {
        const struct model_store *store = &rank_of(world, rank)->store;
        for (size_t i = 0; i < store->disk_count; i++)
            if (store->disks[i]->durable)
                longest =
                    size_max(longest, store->disks[i]->last -
                                          size_max(store->trims[i], store->disks[i]->trimmed));
    }
    return longest;
}

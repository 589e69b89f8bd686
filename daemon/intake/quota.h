/* Decides which new series one worker admits under --max-series.
 *
 * Up to nine tenths of the cap, it admits every series. The last tenth is a reserve for names and
 * nodes that hold little, so that one sender with an id in its tags or its names cannot starve the
 * others. Neither a name nor a node may take more of the reserve than half of what is left, so it
 * does not run out however many floods follow. */
#pragma once

#include "daemon/replica/cap.h"
#include "proto/error.h"

struct admission {
    const struct key *key; /* the caller owns it, and keeps it alive until it is confirmed */
    uint64_t sequence;     /* the number of the seal that has the series' first sample */
};

/* All zero is empty. Costs are sums of key_cost. */
struct quota {
    unsigned other_workers; /* this node's other workers, which share its part of the reserve */

    VEC(struct admission) unconfirmed; /* new series that no snapshot has counted yet */
    size_t unconfirmed_cost;
    /* The cost of all that this worker has admitted since the process started, and the part of it
     * that came from the reserve and that removals have not given back. */
    size_t admitted_cost, reserve_cost;

    /* A sorted tree of the first `ordered` unconfirmed keys. Only a decision about the reserve
     * looks keys up by name, so the tree is filled only then. */
    struct cow cow;
    struct order *order;
    size_t ordered;
};

/* Admits a series that the snapshot lacks, or says why not. An admitted series counts as
 * unconfirmed until quota_confirm. */
bool quota_admit(struct quota *quota, const struct snapshot *snapshot, struct admission admission,
                 struct error *error);

/* Confirms the series of the seals before `sequence`, which `snapshot` now counts in the quota's
 * place. Calls `each` with each of their keys, which the quota no longer uses. */
void quota_confirm(struct quota *quota, const struct snapshot *snapshot, uint64_t sequence,
                   void (*each)(void *context, const struct key *key), void *context);

/* Whether a series was admitted for this seal. If it brought no sample, only that seal can give its
 * place back. */
static inline bool quota_awaits_seal(const struct quota *quota, uint64_t sequence)
{
    size_t count = quota->unconfirmed.count;
    return count > 0 && quota->unconfirmed.at[count - 1].sequence == sequence;
}

void quota_free(struct quota *quota);

/* Decides which new series one worker admits under --max-series.
 *
 * Up to nine tenths of the cap, all are. The last tenth is a reserve for names and nodes that hold
 * little, so that one sender with an id in its tags or its names cannot starve the others. Neither
 * a name nor a node may take more of it than half of what is left, so it does not run out however
 * many floods follow. */
#pragma once

#include "daemon/replica/cap.h"
#include "proto/error.h"

struct admission {
    const struct key *key; /* the caller's, until it is confirmed */
    uint64_t sequence;     /* of the seal with its first sample */
};

/* All zero is empty. Costs are sums of key_cost. */
struct quota {
    unsigned other_workers; /* of this node, which share its part of the reserve */

    VEC(struct admission) unconfirmed; /* new series that no snapshot has counted yet */
    size_t unconfirmed_cost;
    size_t admitted_cost, reserve_cost; /* since the node started: of all, and from the reserve */

    /* The first `ordered` of the unconfirmed keys. Only the reserve needs them by name. */
    struct cow cow;
    struct order *order;
    size_t ordered;
};

/* For a key that the snapshot lacks. */
bool quota_admit(struct quota *quota, const struct snapshot *snapshot, struct admission admission,
                 struct error *error);

/* `snapshot` counts the series of the seals before `sequence`. Hands each of those keys back. */
void quota_confirm(struct quota *quota, const struct snapshot *snapshot, uint64_t sequence,
                   void (*each)(void *context, const struct key *key), void *context);

void quota_free(struct quota *quota);

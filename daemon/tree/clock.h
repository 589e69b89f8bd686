/* A node's estimate of the cluster's clock, which only the root can read.
 *
 * The root stamps an epoch after the node's contribution left and before the epoch arrives. That
 * bounds the offset between the two clocks from both sides, and quick rounds tighten the bounds.
 * Hosts that share a wall clock, or keep theirs in step, know the offset better than that. So the
 * wall clock is believed wherever the bounds allow it. Otherwise the lower bound stands, which
 * dates no sample too late. All zero knows nothing. */
#pragma once

#include "daemon/tree/node.h"

/* Offsets are added to the node's monotonic clock. */
struct clock_estimate {
    bool is_set;
    int64_t lowest_us, highest_us; /* as of `measured_us` */
    int64_t measured_us;
};

/* Returns the offset. `sent_us` is when the contribution to the epoch left. */
int64_t clock_estimate_update(struct clock_estimate *estimate, const Piece__Epoch *epoch,
                              int64_t sent_us, struct instant arrived);

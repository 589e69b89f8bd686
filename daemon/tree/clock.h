/* A node's estimate of the cluster's clock, which only the root can read.
 *
 * The root stamps an epoch after the node's contribution left and before the epoch arrives. That
 * bounds the offset between the two clocks from both sides, and quick rounds tighten the bounds.
 * Hosts that share a wall clock, or keep theirs in step, know the offset better than that. So the
 * wall clock is believed wherever the bounds allow it. Otherwise the lower bound stands, which
 * dates no sample too late. */
#pragma once

#include "daemon/tree/node.h"

/* The bounds of the offset that turns the node's monotonic clock into the cluster's. A zeroed
 * estimate has no bounds yet. */
struct clock_estimate {
    bool is_set;
    int64_t lowest_us, highest_us; /* as of `measured_us` */
    int64_t measured_us;
};

/* Tightens the bounds with an epoch that has just arrived, and returns the offset to use. `sent_us`
 * is when the node's contribution to that epoch left. */
int64_t clock_estimate_update(struct clock_estimate *estimate, const Piece__Epoch *epoch,
                              int64_t sent_us, struct instant arrived);

/* The cluster's clock after a time in which no node ran, from a state's time on that clock and on
 * the wall clock. The wall clock is believed only forwards. The result is later than the state, so
 * a history that was off until then has all the samples that follow. */
static inline int64_t clock_after_pause_ms(int64_t clock_ms, int64_t unix_ms, struct instant now)
{
    return clock_ms + int64_max(now.unix_us / 1000 - unix_ms, 1);
}

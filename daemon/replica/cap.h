/* How much of --max-series a state uses. The last tenth of the cap is a reserve, which
 * intake/quota.h shares out.
 *
 * Workers admit series at the same time, each by a snapshot that is a round old. So a flood through
 * several of them can pass the cap before any of them sees it. The epoch that does so uses up only
 * half of what was left of the reserve. The rest is the state's overshoot, which is not held
 * against new series. Removals pay off the overshoot first, so it cannot build up. */
#pragma once

#include "daemon/replica/snapshot.h"

static inline size_t cap_reserve(const struct snapshot *snapshot)
{
    return snapshot->max_series / 10;
}

static inline size_t cap_reserve_start(const struct snapshot *snapshot)
{
    return snapshot->max_series - cap_reserve(snapshot);
}

static inline size_t cap_used(const struct snapshot *snapshot)
{
    return order_cost(snapshot->order) - snapshot->overshoot;
}

/* Sets the overshoot after an epoch; only the root calls it. The epoch's samples have taken the
 * cost of all series from `before` up to `peak`, and its removals down to what it is now. */
void cap_settle(struct snapshot *working, size_t before, size_t peak);

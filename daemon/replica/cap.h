/* How much of --max-series a state uses. The last tenth of the cap is a reserve, which
 * ingest/quota.h shares out.
 *
 * Workers admit series at the same time, each by a snapshot that is a round old. So a name that
 * floods several of them passes the cap before any can see it. What such a name takes beyond the
 * middle of the reserve is the state's overshoot. It is not held against the other names, so half
 * the reserve stays theirs. */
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

static inline size_t cap_reserve_middle(const struct snapshot *snapshot)
{
    return snapshot->max_series - cap_reserve(snapshot) / 2;
}

/* The cost of its series, less the overshoot. */
size_t cap_used(const struct snapshot *snapshot);

/* Before an epoch adds `key` to the state. */
void cap_count_new(struct snapshot *working, const struct key *key);

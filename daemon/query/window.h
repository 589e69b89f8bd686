/* The stretch of time that a query asks about, as buckets of one snapshot. */
#pragma once

#include "daemon/replica/snapshot.h"

struct window {
    const struct snapshot *snapshot;
    bool whole;          /* since the cluster began: it reads the totals */
    uint32_t first, end; /* its buckets; for the whole, all that the history has */
    int64_t from_ms;     /* where it really begins, on the cluster's clock */
    bool clipped;        /* that is later than was asked */
};

/* Takes every bucket that reaches into the last `length_ms`; 0 is the whole. */
struct window window_open(const struct snapshot *snapshot, int64_t length_ms);

/* Empty if the series had no samples in it. */
struct moments window_read(const struct window *window, uint32_t id);

static inline int64_t window_unix_ms(const struct window *window, int64_t clock_ms)
{
    return window->snapshot->unix_ms - (window->snapshot->clock_ms - clock_ms);
}

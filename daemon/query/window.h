/* A window is the stretch of time that a query asks about, as buckets of one snapshot. */
#pragma once

#include "daemon/replica/snapshot.h"

struct window {
    const struct snapshot *snapshot;
    bool whole;                /* it is the cluster's whole life, and reads the totals */
    uint32_t first, end;       /* its buckets are [first, end); if `whole`, all of them */
    int64_t asked_ms, from_ms; /* where it was asked to begin, and where it really does */
};

/* Opens a window on every bucket that reaches into the last `length_ms`. A length of 0 means the
 * cluster's whole life. */
struct window window_open(const struct snapshot *snapshot, int64_t length_ms);

/* A window begins no earlier than the cluster did, or every rate over it would be too low. But
 * senders can date samples before that. While the window may have such samples, let each series
 * of the answer move its start back to where that series has them. */
bool window_has_earlier(const struct window *window);
void window_reach_back(struct window *window, uint32_t id);

static inline bool window_is_clipped(const struct window *window)
{
    return !window->whole && window->from_ms > window->asked_ms;
}

/* The series' moments over the window. They are empty if it had no samples there. */
struct moments window_read(const struct window *window, uint32_t id);

/* The series' sketch over the window, which the caller frees. */
struct sketch window_sketch(const struct window *window, uint32_t id);

static inline int64_t window_unix_ms(const struct window *window, int64_t clock_ms)
{
    return window->snapshot->unix_ms - (window->snapshot->clock_ms - clock_ms);
}

/* A window is the stretch of time that a query asks about, widened to whole buckets of one snapshot
 * and its archive. It has exactly the samples whose times are in that stretch. */
#pragma once

#include "daemon/query/past.h"
#include "daemon/query/period.h"

struct window {
    const struct snapshot *snapshot;
    struct past *past;   /* NULL if it reads only the history */
    bool whole;          /* it is the cluster's whole life, and reads the totals */
    uint32_t first, end; /* its buckets of the history are [first, end) */

    int64_t asked_ms;       /* where it was asked to begin; INT64_MIN if as early as it can */
    int64_t from_ms, to_ms; /* where it really begins and ends; the end may be after the epoch */
    int64_t earliest_ms;    /* how far back `from_ms` may yet move */

    /* These are empty without an archive. */
    struct spans buckets;  /* of the archive and the history, joined where they overlap */
    struct spans gaps;     /* which may reach beyond it */
    struct time_span read; /* what it reads of the archive */
    bool looks_back;       /* it also learns which series have samples before that */
};

/* `past` may be NULL. The window then begins no earlier than the snapshot alone can answer. It
 * needs window_close only if it has an archive. */
struct window window_open(const struct snapshot *snapshot, struct period period, struct past *past);
void window_close(struct window *window);

/* A window begins no earlier than the cluster did, or every rate over it would be too low. But
 * senders can date samples before that. While the window may have such samples, let each series
 * of the answer move its start back to where that series has them: see walk_reach_back. */
bool window_has_earlier(const struct window *window);

/* The time that an answer states. */
static inline struct time_span window_span(const struct window *window)
{
    int64_t now_ms = window->snapshot->clock_ms;
    return (struct time_span){int64_min(window->from_ms, now_ms), int64_min(window->to_ms, now_ms)};
}

static inline int64_t window_length_ms(const struct window *window)
{
    return window_span(window).to_ms - window_span(window).from_ms;
}

static inline bool window_is_clipped(const struct window *window)
{
    return window->asked_ms > INT64_MIN && window->from_ms > window->asked_ms;
}

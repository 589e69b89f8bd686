/* The time that a query asks about, and what it takes to answer that. */
#pragma once

#include "daemon/replica/snapshot.h"
#include "proto/error.h"

/* The first four fields are as in a Query. All zero is the cluster's whole life. */
struct period {
    int64_t window_ms, from_unix_ms, to_unix_ms, step_ms;
    bool has_timeline, compares;
};

bool period_init(struct period *period, const Welford__Query *query,
                 const struct snapshot *snapshot, struct error *error);

/* A step with no span asks for all that the buckets have. */
static inline bool period_is_whole(struct period period)
{
    return !period.window_ms && !period.from_unix_ms && !period.to_unix_ms && !period.step_ms;
}

/* The span on the cluster's clock. It begins at INT64_MIN if it is to begin as early as it can, and
 * ends at INT64_MAX if it ends with the epoch. */
struct time_span period_span(struct period period, const struct snapshot *snapshot);

enum need {
    NEED_NOTHING, /* the snapshot has all of it */
    NEED_HISTORY, /* it has buckets that are hollow in this snapshot */
    NEED_ARCHIVE,
};

enum need period_need(struct period period, const struct snapshot *snapshot);

/* The time from which the snapshot alone answers the period exactly. */
int64_t period_held_from_ms(struct period period, const struct snapshot *snapshot);

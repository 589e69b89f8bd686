/* What each series had lately, in buckets of time that widen as they age. Windows merge buckets;
 * nothing is ever subtracted. A bucket holds exactly the samples whose times are in its span, and
 * there is one only where there were samples.
 *
 * Buckets merge oldest first and tier by tier, so their bits depend only on the samples and the
 * clock, not on the heartbeats in between. A copy of the struct is a snapshot. All zero is off. */
#pragma once

#include "daemon/replica/bucket.h"

struct history {
    struct grid grid; /* as of the newest epoch */

    const struct bucket *buckets; /* the oldest first */
    uint32_t bucket_count;
    int64_t settled_ms; /* buckets that end by then expect no more samples, and are packed */
    bool started;       /* it has had its first epoch */
};

static inline bool history_is_on(const struct history *history)
{
    return history->grid.tiers.count > 0;
}

/* The first bucket that ends after `time_ms`. */
uint32_t history_bucket_after(const struct history *history, int64_t time_ms);

/* ---- Writing ---- */

/* Moves on to an epoch's time. The first call only sets the clock: it may open a checkpoint, whose
 * buckets follow and can be older than these tiers. */
void history_advance(struct cow *cow, struct history *history, int64_t clock_ms, int64_t unix_ms);

/* The bucket for samples of that span, which ends by the epoch's time; or NULL if they are older
 * than the history. It is made, or merged from several, as needed. It is valid until the next call
 * that writes. */
struct bucket *history_open(struct cow *cow, struct history *history, struct time_span span);

/* The same for a checkpoint's bucket, which keeps its own span. */
struct bucket *history_restore(struct cow *cow, struct history *history, struct time_span span);

void history_remove(struct cow *cow, struct history *history, const uint32_t *ids, size_t count);
void history_clear(struct cow *cow, struct history *history);

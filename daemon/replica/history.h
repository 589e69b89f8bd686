/* What each series had lately, in buckets of time that widen as they age. Windows merge buckets;
 * nothing is ever subtracted.
 *
 * Buckets merge oldest first and tier by tier, so their bits depend only on the samples and the
 * clock, not on the heartbeats in between. A copy of the struct is a snapshot. All zero is off. */
#pragma once

#include "daemon/replica/bucket.h"
#include "daemon/replica/tiers.h"

struct history {
    struct tiers tiers;
    int64_t from_ms; /* it holds every sample from then on, and no earlier one */

    const struct bucket *closed; /* the oldest first */
    uint32_t closed_count;
    struct cow_array open; /* moments by id */
    int64_t open_from_ms, open_to_ms;
};

/* ---- Reading. Buckets are numbered from the oldest, and the open one is the last. ---- */

struct time_span {
    int64_t from_ms, to_ms;
};

static inline uint32_t history_bucket_count(const struct history *history)
{
    return history->tiers.count ? history->closed_count + 1 : 0;
}

struct time_span history_span(const struct history *history, uint32_t bucket);

/* Empty if the series had no samples. */
struct moments history_read(const struct history *history, uint32_t bucket, uint32_t id);

/* The first bucket that ends after `time_ms`. */
uint32_t history_bucket_after(const struct history *history, int64_t time_ms);

/* ---- Writing ---- */

void history_advance(struct cow *cow, struct history *history, int64_t clock_ms);
void history_add(struct cow *cow, struct history *history, uint32_t id,
                 const struct moments *moments);
void history_remove(struct cow *cow, struct history *history, const uint32_t *ids, size_t count);

/* Makes `span` the open bucket, to read back a checkpoint from `clock_ms`. */
void history_restore(struct cow *cow, struct history *history, struct time_span span,
                     int64_t clock_ms);
void history_clear(struct cow *cow, struct history *history);

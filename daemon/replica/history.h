/* The history has each series' recent moments, in buckets of time that widen as they age. Windows
 * merge buckets; nothing is ever subtracted. A bucket holds exactly the samples whose times are in
 * its span, and there is one only where there were samples.
 *
 * Buckets merge oldest first and tier by tier, so their bits depend only on the samples and the
 * clock, not on the heartbeats in between. A copy of the struct is a snapshot. All zero is a
 * history that is off.
 *
 * A node that is short of memory makes its oldest buckets *hollow*: it keeps their spans and not
 * their samples. So buckets have the same spans on every node, and the same bits where they are not
 * hollow. */
#pragma once

#include "daemon/replica/bucket.h"
#include "daemon/series/spans.h"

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

/* The index of the first bucket that ends after `time_ms`, or `bucket_count` if none does. */
uint32_t history_bucket_after(const struct history *history, int64_t time_ms);

/* The time from which no bucket is missing or hollow. */
int64_t history_held_from_ms(const struct history *history);

/* Appends the spans of the hollow buckets. */
void history_list_hollow(const struct history *history, struct spans *spans);

size_t history_bytes(const struct history *history);

/* ---- Writing ---- */

/* Buckets that have left the history, the oldest first. Their memory is the caller's to retire. */
struct buckets {
    struct bucket *at;
    size_t count, capacity;
};

/* Moves the history on to an epoch's time, and ages its buckets. The first call only sets the
 * clock: it may be for a checkpoint, whose buckets follow and can be older than these tiers
 * reach. */
void history_advance(struct cow *cow, struct history *history, int64_t clock_ms, int64_t unix_ms,
                     struct buckets *left);

/* Returns the bucket for samples of `span`, which must end by the epoch's time. The bucket is made,
 * or merged from several, as needed, and is valid until the next call that writes. Returns NULL if
 * the history is off, if the span begins before it, or if the bucket is hollow. */
struct bucket *history_open(struct cow *cow, struct history *history, struct time_span span,
                            struct buckets *left);

/* Returns the bucket for a checkpoint's Bucket, with exactly that span, or NULL if the history is
 * off. Buckets must come oldest first, and one may come in several pieces. */
struct bucket *history_restore(struct cow *cow, struct history *history, struct time_span span);

/* Makes the oldest buckets hollow until the rest fit. Returns whether it had to. */
bool history_trim(struct cow *cow, struct history *history, size_t most_bytes);

void history_remove(struct cow *cow, struct history *history, const uint32_t *ids, size_t count);
void history_clear(struct cow *cow, struct history *history);

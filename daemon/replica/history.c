#include "daemon/replica/history.h"

uint32_t history_bucket_after(const struct history *history, int64_t time_ms)
{
    uint32_t bucket = history->bucket_count;
    while (bucket > 0 && history->buckets[bucket - 1].span.to_ms > time_ms)
        bucket--;
    return bucket;
}

int64_t history_held_from_ms(const struct history *history)
{
    for (uint32_t i = history->bucket_count; i-- > 0;)
        if (history->buckets[i].is_hollow)
            return history->buckets[i].span.to_ms;
    return history->grid.from_ms;
}

void history_list_hollow(const struct history *history, struct spans *spans)
{
    for (uint32_t i = 0; i < history->bucket_count; i++)
        if (history->buckets[i].is_hollow)
            vec_push(spans, history->buckets[i].span);
}

size_t history_bytes(const struct history *history)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < history->bucket_count; i++)
        bytes += bucket_bytes(&history->buckets[i]);
    return bytes;
}

/* Returns a copy of the list of buckets for writing, with capacity for one more. */
static struct bucket *own_buckets(struct cow *cow, struct history *history)
{
    struct bucket *buckets = cow_alloc(cow, (history->bucket_count + 1) * sizeof *buckets);
    for (uint32_t i = 0; i < history->bucket_count; i++)
        buckets[i] = history->buckets[i];
    cow_retire(cow, history->buckets);
    history->buckets = buckets;
    return buckets;
}

/* Takes buckets off the list, once they are retired or merged. */
static void unlist(struct history *history, struct bucket *buckets, uint32_t first, uint32_t count)
{
    history->bucket_count -= count;
    memmove(buckets + first, buckets + first + count,
            (history->bucket_count - first) * sizeof *buckets);
}

static struct bucket *insert(struct history *history, struct bucket *buckets, uint32_t place,
                             struct time_span span)
{
    memmove(buckets + place + 1, buckets + place,
            (history->bucket_count++ - place) * sizeof *buckets);
    buckets[place] = (struct bucket){.span = span};
    return &buckets[place];
}

static void pack_settled(struct cow *cow, const struct history *history, struct bucket *buckets,
                         const struct bucket *except)
{
    for (uint32_t i = 0; i < history->bucket_count; i++)
        if (&buckets[i] != except && buckets[i].span.to_ms <= history->settled_ms)
            bucket_pack(cow, &buckets[i]);
}

static void make_hollow(struct cow *cow, struct bucket *bucket)
{
    bucket_retire(cow, bucket);
    *bucket = (struct bucket){.span = bucket->span, .is_hollow = true};
}

static void merge(struct cow *cow, struct bucket *bucket, struct bucket *newer)
{
    if (bucket->is_hollow || newer->is_hollow) {
        make_hollow(cow, bucket);
        make_hollow(cow, newer);
    }
    bucket_merge(cow, bucket, newer);
}

/* ---- Ageing ---- */

/* Merges the buckets that have reached the tier and share one of its steps. */
static void widen(struct cow *cow, struct history *history, struct bucket *buckets, unsigned tier)
{
    int64_t edge_ms = grid_edge(&history->grid, tier);
    for (uint32_t i = 1; i < history->bucket_count && buckets[i].span.to_ms <= edge_ms;) {
        if (buckets[i].span.to_ms >
            grid_step(&history->grid, tier, buckets[i - 1].span.from_ms).to_ms) {
            i++;
            continue;
        }
        merge(cow, &buckets[i - 1], &buckets[i]);
        unlist(history, buckets, i, 1);
    }
}

/* Drops the buckets that end by `edge_ms`. One that lies across it stays whole. */
static void drop_before(struct history *history, struct bucket *buckets, int64_t edge_ms,
                        struct buckets *left)
{
    uint32_t count = history_bucket_after(history, edge_ms);
    for (uint32_t i = 0; i < count; i++)
        vec_push(left, buckets[i]);
    unlist(history, buckets, 0, count);
    if (history->bucket_count > 0)
        edge_ms = int64_min(edge_ms, buckets[0].span.from_ms);
    history->grid.from_ms = int64_max(history->grid.from_ms, edge_ms);
}

static void age(struct cow *cow, struct history *history, int64_t clock_ms, struct buckets *left)
{
    struct grid *grid = &history->grid;
    struct bucket *buckets = own_buckets(cow, history);
    /* The newest bucket of a coarser --history would blur windows until it ended. */
    if (history->bucket_count > 0) {
        struct time_span *newest = &buckets[history->bucket_count - 1].span;
        newest->to_ms = int64_min(newest->to_ms, grid_step(grid, 0, grid->clock_ms).to_ms);
    }
    /* The first epoch after a bucket's end brings its last samples. */
    history->settled_ms = grid->clock_ms;
    grid->clock_ms = clock_ms;
    for (unsigned tier = 1; tier < grid->tiers.count; tier++)
        widen(cow, history, buckets, tier);
    drop_before(history, buckets, grid_edge(grid, grid->tiers.count), left);
    pack_settled(cow, history, buckets, NULL);
}

/* A step of the wall clock moves the edges only after the ageing, since heartbeats, which no log
 * holds, have done some of that with the old ones. */
void history_advance(struct cow *cow, struct history *history, int64_t clock_ms, int64_t unix_ms,
                     struct buckets *left)
{
    if (!history_is_on(history))
        history->grid.from_ms = clock_ms + 1;
    else if (history->started)
        age(cow, history, clock_ms, left);
    history->started = true;
    history->grid.clock_ms = clock_ms;
    history->grid.origin_unix_ms = unix_ms - clock_ms;
}

/* ---- Adding ---- */

/* Widens the span to the edges of the finest tier, but not into the buckets on either side. */
static struct time_span round_outwards(const struct history *history, struct time_span span,
                                       uint32_t place, uint32_t next)
{
    const struct bucket *buckets = history->buckets;
    return (struct time_span){
        int64_max(grid_step(&history->grid, 0, span.from_ms).from_ms,
                  place > 0 ? buckets[place - 1].span.to_ms : history->grid.from_ms),
        int64_min(grid_step(&history->grid, 0, span.to_ms - 1).to_ms,
                  next < history->bucket_count ? buckets[next].span.from_ms : INT64_MAX),
    };
}

struct bucket *history_open(struct cow *cow, struct history *history, struct time_span span,
                            struct buckets *left)
{
    if (!history_is_on(history) || span.to_ms <= history->grid.from_ms)
        return NULL;
    struct bucket *buckets = own_buckets(cow, history);
    uint32_t first = history_bucket_after(history, span.from_ms), end = first;
    while (end < history->bucket_count && buckets[end].span.from_ms < span.to_ms)
        end++;

    /* Samples from both sides of the history's start cannot be parted, so it now starts later. */
    if (span.from_ms < history->grid.from_ms) {
        drop_before(history, buckets,
                    int64_max(span.to_ms, end > 0 ? buckets[end - 1].span.to_ms : INT64_MIN), left);
        return NULL;
    }
    struct time_span rounded = round_outwards(history, span, first, end);
    struct bucket *bucket =
        first < end ? &buckets[first] : insert(history, buckets, end++, rounded);
    for (uint32_t i = first + 1; i < end; i++)
        merge(cow, bucket, &buckets[i]);
    unlist(history, buckets, first + 1, end - first - 1);
    if (span.from_ms < bucket->span.from_ms)
        bucket->span.from_ms = rounded.from_ms;
    if (span.to_ms > bucket->span.to_ms)
        bucket->span.to_ms = rounded.to_ms;
    pack_settled(cow, history, buckets, bucket);
    return bucket->is_hollow ? NULL : bucket;
}

struct bucket *history_restore(struct cow *cow, struct history *history, struct time_span span)
{
    if (!history_is_on(history))
        return NULL;
    struct bucket *buckets = own_buckets(cow, history);
    uint32_t count = history->bucket_count;
    if (count > 0 && buckets[count - 1].span.from_ms == span.from_ms)
        return &buckets[count - 1];
    if (count > 0)
        bucket_pack(cow, &buckets[count - 1]);
    return insert(history, buckets, count, span);
}

bool history_trim(struct cow *cow, struct history *history, size_t most_bytes)
{
    size_t bytes = history_bytes(history);
    if (bytes <= most_bytes)
        return false;
    struct bucket *buckets = own_buckets(cow, history);
    for (uint32_t i = 0; i < history->bucket_count && bytes > most_bytes; i++) {
        bytes -= bucket_bytes(&buckets[i]);
        make_hollow(cow, &buckets[i]);
    }
    return true;
}

void history_remove(struct cow *cow, struct history *history, const uint32_t *ids, size_t count)
{
    struct bucket *buckets = own_buckets(cow, history);
    for (uint32_t i = 0; i < history->bucket_count; i++)
        bucket_remove(cow, &buckets[i], ids, count);
}

void history_clear(struct cow *cow, struct history *history)
{
    struct bucket *buckets = own_buckets(cow, history);
    for (uint32_t i = 0; i < history->bucket_count; i++)
        bucket_retire(cow, &buckets[i]);
    cow_retire(cow, buckets);
    *history = (struct history){0};
}

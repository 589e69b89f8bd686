#include "daemon/replica/history.h"

struct time_span history_span(const struct history *history, uint32_t bucket)
{
    if (bucket == history->closed_count)
        return (struct time_span){history->open_from_ms, history->open_to_ms};
    return (struct time_span){history->closed[bucket].from_ms, history->closed[bucket].to_ms};
}

struct moments history_read(const struct history *history, uint32_t bucket, uint32_t id)
{
    if (bucket < history->closed_count)
        return bucket_read(&history->closed[bucket], id);
    const struct moments *open = cow_array_read(&history->open, id, sizeof *open);
    return open && !moments_are_empty(open) ? *open : MOMENTS_EMPTY;
}

uint32_t history_bucket_after(const struct history *history, int64_t time_ms)
{
    uint32_t bucket = 0;
    while (bucket < history->closed_count && history->closed[bucket].to_ms <= time_ms)
        bucket++;
    return bucket;
}

/* The list of closed buckets as one that may be changed, with room for one more. */
static struct bucket *own_closed(struct cow *cow, struct history *history)
{
    struct bucket *closed = cow_alloc(cow, (history->closed_count + 1) * sizeof *closed);
    for (uint32_t i = 0; i < history->closed_count; i++)
        closed[i] = history->closed[i];
    cow_retire(cow, history->closed);
    history->closed = closed;
    return closed;
}

static void reopen(struct cow *cow, struct history *history, struct time_span span)
{
    if (history->open.shelf_count > 0) {
        struct bucket *newest = &own_closed(cow, history)[history->closed_count];
        *newest = bucket_pack(cow, &history->open);
        newest->from_ms = history->open_from_ms;
        newest->to_ms = history->open_to_ms;
        history->closed_count++;
        cow_array_clear(cow, &history->open);
    }
    history->open_from_ms = span.from_ms;
    history->open_to_ms = span.to_ms;
}

/* Merges the buckets that ended by `edge_ms` and share one span of that width. */
static uint32_t widen(struct cow *cow, struct bucket *closed, uint32_t count, int64_t edge_ms,
                      int64_t width_ms)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (kept > 0 && closed[i].to_ms <= edge_ms &&
            closed[kept - 1].from_ms / width_ms == (closed[i].to_ms - 1) / width_ms)
            closed[kept - 1] = bucket_merge(cow, &closed[kept - 1], &closed[i]);
        else
            closed[kept++] = closed[i];
    }
    return kept;
}

static void age(struct cow *cow, struct history *history, int64_t edge_ms)
{
    const struct tiers *tiers = &history->tiers;
    struct bucket *closed = own_closed(cow, history);
    uint32_t count = history->closed_count;
    for (unsigned tier = 0; tier < tiers->count && edge_ms > 0; tier++) {
        int64_t width_ms = tiers->width_ms[tier];
        if (tier > 0)
            count = widen(cow, closed, count, edge_ms, width_ms);
        edge_ms = ((edge_ms + width_ms - 1) / width_ms - tiers->buckets[tier]) * width_ms;
    }
    history->closed_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (closed[i].to_ms <= edge_ms)
            bucket_retire(cow, &closed[i]);
        else
            closed[history->closed_count++] = closed[i];
    }
    /* A bucket made under another --history can lie across the edge. */
    if (history->closed_count > 0 && closed[0].from_ms < edge_ms)
        edge_ms = closed[0].from_ms;
    if (edge_ms > history->from_ms)
        history->from_ms = edge_ms;
}

void history_advance(struct cow *cow, struct history *history, int64_t clock_ms)
{
    if (history->tiers.count == 0) {
        history->from_ms = clock_ms + 1;
        return;
    }
    if (clock_ms < history->open_to_ms)
        return;
    int64_t width_ms = history->tiers.width_ms[0], edge_ms = clock_ms / width_ms * width_ms;
    int64_t from_ms = edge_ms > history->open_to_ms ? edge_ms : history->open_to_ms;
    bool is_first = history->open_to_ms == 0;
    reopen(cow, history, (struct time_span){from_ms, edge_ms + width_ms});
    /* The first may open a checkpoint, whose buckets follow and can be older than these tiers. */
    if (!is_first)
        age(cow, history, edge_ms);
}

void history_restore(struct cow *cow, struct history *history, struct time_span span,
                     int64_t clock_ms)
{
    /* The open bucket of a coarser --history would blur windows until it ended. */
    int64_t width_ms = history->tiers.width_ms[0], end_ms = (clock_ms / width_ms + 1) * width_ms;
    if (span.to_ms > end_ms)
        span.to_ms = end_ms;
    if (span.from_ms != history->open_from_ms || span.to_ms != history->open_to_ms)
        reopen(cow, history, span);
}

void history_add(struct cow *cow, struct history *history, uint32_t id,
                 const struct moments *moments)
{
    struct moments *open = cow_array_write(cow, &history->open, id, sizeof *open);
    if (moments_are_empty(open))
        *open = *moments;
    else
        moments_combine(open, moments);
}

void history_remove(struct cow *cow, struct history *history, const uint32_t *ids, size_t count)
{
    struct bucket *closed = own_closed(cow, history);
    for (uint32_t i = 0; i < history->closed_count; i++)
        bucket_remove(cow, &closed[i], ids, count);
    for (size_t i = 0; i < count; i++) {
        struct moments open = history_read(history, history->closed_count, ids[i]);
        if (!moments_are_empty(&open))
            *(struct moments *)cow_array_write(cow, &history->open, ids[i],
                                               sizeof(struct moments)) = MOMENTS_EMPTY;
    }
}

void history_clear(struct cow *cow, struct history *history)
{
    for (uint32_t i = 0; i < history->closed_count; i++)
        bucket_retire(cow, &history->closed[i]);
    cow_retire(cow, history->closed);
    cow_array_clear(cow, &history->open);
    *history = (struct history){0};
}

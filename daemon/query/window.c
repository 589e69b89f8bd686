#include "daemon/query/window.h"

struct window window_open(const struct snapshot *snapshot, int64_t length_ms)
{
    const struct history *history = &snapshot->history;
    struct window window = {snapshot, length_ms == 0, .end = history->bucket_count,
                            .from_ms = history->grid.began_ms};
    if (window.whole)
        return window;
    window.asked_ms = snapshot->clock_ms - length_ms;
    window.first = history_bucket_after(history, window.asked_ms);
    window.from_ms = window.asked_ms;
    if (window.first < window.end)
        window.from_ms = int64_min(window.from_ms, history->buckets[window.first].span.from_ms);
    window.from_ms =
        int64_max(window.from_ms, int64_max(history->grid.from_ms, history->grid.began_ms));
    return window;
}

static int64_t bucket_start_ms(const struct window *window, uint32_t bucket)
{
    const struct history *history = &window->snapshot->history;
    return int64_max(history->buckets[bucket].span.from_ms, history->grid.from_ms);
}

bool window_has_earlier(const struct window *window)
{
    if (window->whole)
        return window->snapshot->early_ms.table_count > 0;
    return window->first < window->end && bucket_start_ms(window, window->first) < window->from_ms;
}

void window_reach_back(struct window *window, uint32_t id)
{
    if (window->whole) {
        int64_t began_ms = window->snapshot->history.grid.began_ms;
        window->from_ms =
            int64_min(window->from_ms, began_ms - snapshot_early_ms(window->snapshot, id));
        return;
    }
    for (uint32_t bucket = window->first;
         bucket < window->end && bucket_start_ms(window, bucket) < window->from_ms; bucket++) {
        struct moments found = bucket_read(&window->snapshot->history.buckets[bucket], id);
        if (!moments_are_empty(&found))
            window->from_ms = bucket_start_ms(window, bucket);
    }
}

struct moments window_read(const struct window *window, uint32_t id)
{
    if (window->whole)
        return snapshot_series(window->snapshot, id)->total;
    struct moments moments = MOMENTS_EMPTY;
    for (uint32_t bucket = window->first; bucket < window->end; bucket++) {
        struct moments part = bucket_read(&window->snapshot->history.buckets[bucket], id);
        moments_combine(&moments, &part);
    }
    return moments;
}

struct sketch window_sketch(const struct window *window, uint32_t id)
{
    struct sketch sketch = {0};
    if (window->whole)
        sketch_combine(&sketch, sketches_read(&window->snapshot->sketches, id));
    for (uint32_t bucket = window->first; !window->whole && bucket < window->end; bucket++)
        sketch_combine(&sketch, bucket_sketch(&window->snapshot->history.buckets[bucket], id));
    return sketch;
}

#include "daemon/query/window.h"

struct window window_open(const struct snapshot *snapshot, int64_t length_ms)
{
    const struct history *history = &snapshot->history;
    struct window window = {snapshot, length_ms == 0, .end = history->bucket_count,
                            .from_ms = history->began_ms};
    if (window.whole)
        return window;
    int64_t asked_ms = snapshot->clock_ms - length_ms, from_ms = asked_ms;
    window.first = history_bucket_after(history, asked_ms);
    if (window.first < window.end)
        from_ms = int64_min(from_ms, history->buckets[window.first].span.from_ms);
    window.from_ms = int64_max(from_ms, history_start_ms(history));
    window.clipped = window.from_ms > asked_ms;
    return window;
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

#include "daemon/query/window.h"

/* A comparison looks this far before its window, to learn which expired series were there still. */
#define LEAD_IN_MS HOUR_MS

static struct time_span stretch(const struct window *window)
{
    return (struct time_span){window->from_ms, window->to_ms};
}

static void set_stretch(struct window *window, struct time_span span)
{
    window->from_ms = span.from_ms;
    window->to_ms = span.to_ms;
}

/* A span that is wholly before the start becomes an empty one there. */
static void clip(struct window *window, int64_t start_ms)
{
    window->from_ms = int64_max(window->from_ms, start_ms);
    window->to_ms = int64_max(window->to_ms, window->from_ms);
}

static void find_history(struct window *window)
{
    const struct history *history = &window->snapshot->history;
    window->first = window->end = history_bucket_after(history, window->from_ms);
    while (window->end < history->bucket_count && window->from_ms < window->to_ms &&
           history->buckets[window->end].span.from_ms < window->to_ms)
        window->end++;
    if (window->first < window->end)
        set_stretch(window,
                    span_union(stretch(window),
                               (struct time_span){history->buckets[window->first].span.from_ms,
                                                  history->buckets[window->end - 1].span.to_ms}));
}

/* A bucket of the archive spans only its samples, and stands for its whole cell. One that lies
 * across cells, as after a step of the wall clock, stays as it is, or it would join its neighbours.
 */
static struct time_span fill_cell(const struct grid *grid, struct time_span bucket)
{
    struct time_span cell = grid_archive_step(grid, bucket.from_ms);
    if (bucket.to_ms > cell.to_ms)
        return bucket;
    return span_union(
        bucket, span_intersection(cell, (struct time_span){grid->archive_from_ms, grid->from_ms}));
}

static void list_buckets(struct window *window)
{
    const struct history *history = &window->snapshot->history;
    const struct grid *grid = &history->grid;
    const struct past *past = window->past;
    for (size_t i = 0; i < past->buckets.count; i++) {
        struct time_span bucket = past->buckets.at[i];
        bool is_within = bucket.to_ms > grid->archive_from_ms && bucket.from_ms < grid->from_ms;
        vec_push(&window->buckets, is_within ? fill_cell(grid, bucket) : bucket);
    }
    for (size_t i = 0; i < past->gaps.count; i++)
        vec_push(&window->gaps, past->gaps.at[i]);
    history_list_hollow(history, &window->gaps);
    for (uint32_t i = 0; i < history->bucket_count; i++)
        vec_push(&window->buckets, history->buckets[i].span);
    spans_join(&window->buckets, false);
}

/* The bucket that an edge at this time would cut; or else the empty span there. */
static struct time_span bucket_across(const struct spans *buckets, int64_t time_ms)
{
    size_t at = spans_find(buckets, time_ms);
    bool is_cut = at < buckets->count && buckets->at[at].from_ms < time_ms;
    return is_cut ? buckets->at[at] : (struct time_span){time_ms, time_ms};
}

/* Returns where the archive begins. A bucket that lies across its start may lack samples. And one
 * may lie in the future, if the wall clock was once ahead. */
static int64_t find_archive(struct window *window)
{
    list_buckets(window);
    struct spans *buckets = &window->buckets;
    int64_t start_ms = bucket_across(buckets, window->snapshot->history.grid.archive_from_ms).to_ms;
    window->to_ms = int64_min(window->to_ms, window->snapshot->clock_ms + 1);
    clip(window, start_ms);
    if (window->from_ms < window->to_ms)
        set_stretch(window, span_union(bucket_across(buckets, window->from_ms),
                                       bucket_across(buckets, window->to_ms)));
    size_t before = spans_find(buckets, window->from_ms);
    vec_remove(buckets, 0, before);
    buckets->count = spans_find(buckets, window->to_ms);
    return start_ms;
}

/* Where the window would begin if no series had dated samples from before the cluster's first
 * start. A gap may have had some of any series, so the window must reach it to state it. */
static int64_t least_start_ms(const struct window *window)
{
    int64_t start_ms = int64_min(window->snapshot->history.grid.began_ms, window->to_ms);
    for (size_t i = 0; i < window->gaps.count; i++)
        if (spans_overlap(window->gaps.at[i], stretch(window)))
            start_ms = int64_min(start_ms, window->gaps.at[i].from_ms);
    return start_ms;
}

struct window window_open(const struct snapshot *snapshot, struct period period, struct past *past)
{
    struct time_span asked = period_span(period, snapshot);
    struct window window = {snapshot, past, period_is_whole(period), .asked_ms = asked.from_ms};
    set_stretch(&window, asked);
    if (asked.from_ms > snapshot->clock_ms)
        window.to_ms = window.from_ms;
    int64_t start_ms = past ? find_archive(&window) : period_held_from_ms(period, snapshot);
    clip(&window, start_ms);
    if (asked.from_ms == INT64_MIN && asked.to_ms <= start_ms)
        window.asked_ms = asked.to_ms - 1;
    find_history(&window);
    window.earliest_ms = window.from_ms = int64_max(window.from_ms, start_ms);
    window.looks_back = period.compares;
    window.read =
        (struct time_span){window.from_ms - (period.compares ? LEAD_IN_MS : 0), window.to_ms};

    int64_t began_ms = snapshot->history.grid.began_ms;
    if (window.whole)
        window.from_ms = began_ms;
    else if (window.to_ms > began_ms || asked.from_ms == INT64_MIN)
        window.from_ms = int64_max(window.from_ms, least_start_ms(&window));
    return window;
}

void window_close(struct window *window)
{
    vec_free(&window->buckets);
    vec_free(&window->gaps);
}

bool window_has_earlier(const struct window *window)
{
    bool has_early = window->snapshot->early_ms.table_count > 0;
    if (window->whole)
        return has_early;
    if (window->past && has_early)
        return window->earliest_ms < window->from_ms;
    int64_t first_ms = INT64_MAX;
    if (window->buckets.count > 0)
        first_ms = window->buckets.at[0].from_ms;
    else if (window->first < window->end)
        first_ms = window->snapshot->history.buckets[window->first].span.from_ms;
    return int64_max(first_ms, window->earliest_ms) < window->from_ms;
}

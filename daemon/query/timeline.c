#include "daemon/query/timeline.h"

static size_t bucket_count(const struct window *window)
{
    return window->past ? window->buckets.count : window->end - window->first;
}

static struct time_span bucket_span(const struct window *window, size_t at)
{
    return window->past ? window->buckets.at[at]
                        : window->snapshot->history.buckets[window->first + at].span;
}

/* The newest bucket reaches into the future, and its samples do not. */
static struct time_span step_of(const struct window *window, struct time_span bucket,
                                int64_t step_ms)
{
    const struct grid *grid = &window->snapshot->history.grid;
    return step_ms > 0
               ? grid_multiple(grid, step_ms, int64_min(span_middle_ms(bucket), grid->clock_ms))
               : bucket;
}

void timeline_lay_out(struct spans *timeline, const struct window *window, int64_t step_ms)
{
    size_t count = bucket_count(window);
    struct time_span free = {window->earliest_ms, INT64_MAX};
    for (size_t at = 0; at < count;) {
        struct time_span step = step_of(window, bucket_span(window, at), step_ms), span = step;
        do
            span = span_union(span, bucket_span(window, at++));
        while (at < count &&
               step_of(window, bucket_span(window, at), step_ms).from_ms == step.from_ms);
        free.to_ms = at < count ? bucket_span(window, at).from_ms : INT64_MAX;
        vec_push(timeline, span_intersection(span, free));
        free.from_ms = int64_min(span.to_ms, free.to_ms);
    }
}

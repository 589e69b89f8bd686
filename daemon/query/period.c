#include "daemon/query/period.h"

/* The end of the year 9999. Below it no sum of times overflows. */
#define LATEST_MS INT64_C(253402300800000)

static bool refuse(struct error *error, const char *text)
{
    return error_set(error, REASON(BAD_REQUEST), "%s", text);
}

bool period_init(struct period *period, const Welford__Query *query,
                 const struct snapshot *snapshot, struct error *error)
{
    *period = (struct period){query->window_ms,
                              query->from_unix_ms,
                              query->to_unix_ms,
                              query->step_ms,
                              query->timeline || query->step_ms > 0,
                              query->compare != NULL};
    if (period->window_ms < 0)
        return refuse(error, "a window cannot be negative");
    if (period->step_ms < 0 || period->step_ms > LATEST_MS)
        return refuse(error, "a step cannot be negative, or longer than 8,000 years");
    if (int64_min(period->from_unix_ms, period->to_unix_ms) < 0 ||
        int64_max(period->from_unix_ms, period->to_unix_ms) > LATEST_MS)
        return refuse(error, "a span must lie between the years 1970 and 9999");
    if (period->from_unix_ms && period->window_ms)
        return refuse(error, "a span takes its start or the length of a window, and not both");
    if (period->to_unix_ms && period->from_unix_ms >= period->to_unix_ms)
        return refuse(error, "a span must begin before it ends");
    if ((!period_is_whole(*period) || period->has_timeline) && !history_is_on(&snapshot->history))
        return refuse(error, "this cluster runs with --history off, so it has no windows");
    return true;
}

struct time_span period_span(struct period period, const struct snapshot *snapshot)
{
    int64_t origin_ms = snapshot->unix_ms - snapshot->clock_ms;
    struct time_span span = {INT64_MIN, INT64_MAX};
    if (period.to_unix_ms && period.to_unix_ms <= snapshot->unix_ms)
        span.to_ms = period.to_unix_ms - origin_ms;
    if (period.from_unix_ms)
        span.from_ms = period.from_unix_ms - origin_ms;
    else if (period.window_ms)
        span.from_ms =
            int64_min(span.to_ms, snapshot->clock_ms) - int64_min(period.window_ms, LATEST_MS);
    return span;
}

/* The archive has samples of the period only before this time. It is the history's start, unless
 * the wall clock has been set back or series have expired. A window that the history covers has the
 * live series only, and leaves out what a clock that was far ahead has dated in the future. */
static int64_t archive_until_ms(struct period period, const struct snapshot *snapshot)
{
    const struct history *history = &snapshot->history;
    const struct retired *retired = &snapshot->retired;
    if (retired_is_empty(retired) || period_is_whole(period))
        return INT64_MIN;
    int64_t until_ms = retired->until_unix_ms - history->grid.origin_unix_ms;
    if (!period.window_ms || period.to_unix_ms)
        until_ms = int64_min(int64_max(until_ms, retired->expired_ms), snapshot->clock_ms + 1);
    else if (until_ms > snapshot->clock_ms)
        until_ms = INT64_MIN;
    uint32_t across = history_bucket_after(history, until_ms);
    if (across < history->bucket_count && history->buckets[across].span.from_ms < until_ms)
        until_ms = history->buckets[across].span.to_ms;
    return int64_max(history->grid.from_ms, until_ms);
}

int64_t period_held_from_ms(struct period period, const struct snapshot *snapshot)
{
    const struct grid *grid = &snapshot->history.grid;
    int64_t held_ms = history_held_from_ms(&snapshot->history);
    if (held_ms == grid->from_ms && grid->archive_ms > 0 && retired_is_empty(&snapshot->retired))
        return grid->archive_from_ms;
    return int64_max(held_ms, archive_until_ms(period, snapshot));
}

/* A comparison reads buckets even for the whole life, to learn when each series began. */
enum need period_need(struct period period, const struct snapshot *snapshot)
{
    if (period_is_whole(period) && !period.has_timeline && !period.compares)
        return NEED_NOTHING;
    int64_t from_ms = period_span(period, snapshot).from_ms;
    if (from_ms < archive_until_ms(period, snapshot) && from_ms <= snapshot->clock_ms)
        return NEED_ARCHIVE;
    int64_t held_ms = history_held_from_ms(&snapshot->history);
    return from_ms < held_ms && held_ms > snapshot->history.grid.from_ms ? NEED_HISTORY
                                                                         : NEED_NOTHING;
}

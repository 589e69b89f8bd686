#include "daemon/scrape/parser/adding.h"

#define TOTALS_BYTES_A_SERIES 256 /* as in feed.c */

/* An exporter gives a point with its own timestamp at every scrape, until it has a newer one. */
static bool was_scraped_before(const struct point *point, struct feed *feed)
{
    if (isnan(point->origin.unix_seconds))
        return false;
    const double values[] = {point->value, point->count};
    uint64_t hash = feed_hash((struct text){(const char *)values, sizeof values},
                              feed_hash(key_view(point->id), 0));
    bool is_repeat;
    feed_find_repeats(feed, &hash, 1, &is_repeat);
    return is_repeat;
}

/* A sum falls with a negative observation, so only its histogram's count can show a reset. */
static void add_sum(struct feed *feed, struct feed_series series, const struct point *point)
{
    struct intake *intake = feed->intake;
    struct feed_memory *memory = feed->memory;
    struct error error;
    if (!value_check(point->value, &error) || !value_check(point->count, &error)) {
        intake_refuse(intake, series.slot, &error, 1);
        return;
    }
    const struct total_point total = {
        feed->sender, intake_key(intake, series.slot), point->origin.unix_seconds, NAN,
        (double)intake->snapshot->history.grid.origin_unix_ms / 1e3 + (double)intake->now_us / 1e6};
    struct amount amount = {.value = point->count, .is_histogram = true, .sum = point->value};
    size_t max_bytes = size_max(intake->snapshot->max_series * TOTALS_BYTES_A_SERIES, 1u << 20);
    if (memory->lock)
        memory->lock(memory);
    enum total_outcome outcome = totals_step(&memory->totals, &total, &amount, max_bytes);
    memory->baselines += outcome == TOTAL_BASELINE;
    memory->repeated += outcome == TOTAL_REPEATED;
    if (memory->unlock)
        memory->unlock(memory);
    series.kind = POINT_INCREMENT;
    if (outcome == TOTAL_GAINED) {
        feed_add(feed, series, amount.value > 0 ? amount.sum : 0, point->origin);
    } else if (outcome == TOTAL_NO_ROOM) {
        error_format(&error, REASON(SERIES_LIMIT), "this node has no room for a running total");
        intake_refuse(intake, series.slot, &error, 1);
    }
}

static void add(const struct point *point, struct feed *feed)
{
    struct tag tags[KEY_MAX_TAGS + 1];
    struct text key = point_key(point);
    struct feed_series series;
    struct error error;
    if (!feed_hold(feed, key_name(key), tags, key_tags(key, tags), point->kind, &series, &error)) {
        tally_add(&feed->intake->refusals, &error, 1);
        return;
    }
    if (point->kind == POINT_HISTOGRAM_TOTAL)
        feed_add_histogram(feed, series,
                           (struct point_histogram){point->count, point->value, NAN, NAN, NULL},
                           point->origin);
    else if (point->is_sum)
        add_sum(feed, series, point);
    else
        feed_add(feed, series, point->value, point->origin);
    feed_release(feed, series);
}

size_t points_add(const struct points *points, size_t from, struct feed *feed)
{
    if (from == 0 && points->refusals)
        tally_merge(&feed->intake->refusals, points->refusals);
    size_t end = size_min(from + POINTS_A_SLICE, points->list.count);
    for (size_t i = from; i < end; i++)
        if (!was_scraped_before(&points->list.at[i], feed))
            add(&points->list.at[i], feed);
    return end;
}

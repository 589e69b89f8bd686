#include "daemon/scrape/parser/adding.h"

#include "daemon/intake/feed_retries.h"

/* An exporter gives a point with its own timestamp at every scrape, until it has a newer one. */
static bool admit_once(const struct point *point, struct feed *feed, struct feed_series series)
{
    if (isnan(point->origin.unix_seconds))
        return true;
    const double values[] = {point->value, point->count};
    uint64_t hash = feed_hash((struct text){(const char *)values, sizeof values},
                              feed_hash(key_view(point->id), 0));
    return feed_admit_once(feed, series, hash, point->origin.unix_seconds);
}

static void add_to_series(const struct point *point, struct feed *feed, struct feed_series series)
{
    if (point->kind == POINT_HISTOGRAM_TOTAL)
        feed_add_histogram(feed, series,
                           (struct point_histogram){point->count, point->value, NAN, NAN, NULL},
                           point->origin);
    else if (point->is_sum)
        feed_add_sum(feed, series, point->value, point->count, point->origin);
    else
        feed_add(feed, series, point->value, point->origin);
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
    if (admit_once(point, feed, series))
        add_to_series(point, feed, series);
    feed_release(feed, series);
}

size_t points_add(const struct points *points, size_t from, struct feed *feed)
{
    if (from == 0 && points->refusals)
        tally_merge(&feed->intake->refusals, points->refusals);
    size_t end = size_min(from + POINTS_A_SLICE, points->list.count);
    for (size_t i = from; i < end; i++)
        add(&points->list.at[i], feed);
    return end;
}

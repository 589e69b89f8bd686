#include "daemon/query/statistics.h"

static void describe_key(Welford__Statistics *series, struct text key, struct arena *arena)
{
    key.data = arena_copy(arena, key.data, key.size);
    series->name = text_to_bytes(key_name(key));
    struct tag tags[KEY_MAX_TAGS];
    series->n_tags = key_tags(key, tags);
    series->tags = ARENA_ARRAY(arena, Welford__Tag *, series->n_tags);
    for (size_t i = 0; i < series->n_tags; i++) {
        series->tags[i] = arena_message(arena, &welford__tag__descriptor);
        series->tags[i]->key = text_to_bytes(tags[i].key);
        series->tags[i]->value = text_to_bytes(tags[i].value);
    }
}

static void describe_buckets(Welford__Statistics *series, const struct group *buckets,
                             const struct window *window, const struct spans *timeline,
                             struct detail detail, struct arena *arena)
{
    detail.has_histogram = false;
    series->buckets = ARENA_ARRAY(arena, Welford__Bucket *, timeline->count);
    for (size_t at = 0; at < timeline->count; at++) {
        const struct moments *moments = &buckets[at].moments;
        if (moments_are_empty(moments))
            continue;
        struct time_span span = span_intersection(timeline->at[at], window_span(window));
        Welford__Bucket *bucket = arena_message(arena, &welford__bucket__descriptor);
        bucket->from_unix_ms = snapshot_unix_ms(window->snapshot, span.from_ms);
        bucket->to_unix_ms = snapshot_unix_ms(window->snapshot, span.to_ms);
        bucket->count = moments->count.hi;
        bucket->sum = moments->sum.hi;
        bucket->mean = moments->mean.hi;
        bucket->m2 = moments->m2.hi;
        bucket->min = moments_min(moments);
        bucket->max = moments_max(moments);
        bucket->figures = figures_describe(&buckets[at], &detail,
                                           bucket->to_unix_ms - bucket->from_unix_ms, arena);
        series->buckets[series->n_buckets++] = bucket;
    }
}

Welford__Statistics *statistics_describe(const struct group *group, const struct window *window,
                                         const struct spans *timeline, const struct detail *detail,
                                         struct arena *arena)
{
    Welford__Statistics *series = arena_message(arena, &welford__statistics__descriptor);
    describe_key(series, key_view(group->key), arena);
    series->count = group->moments.count.hi;
    series->sum = group->moments.sum.hi;
    series->mean = group->moments.mean.hi;
    series->m2 = group->moments.m2.hi;
    series->min = moments_min(&group->moments);
    series->max = moments_max(&group->moments);
    series->last = group->moments.last;
    series->figures = figures_describe(group, detail, window_length_ms(window), arena);
    if (group->buckets)
        describe_buckets(series, group->buckets, window, timeline, *detail, arena);
    return series;
}

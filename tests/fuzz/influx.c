/* Feeds the input as one body, and as the smallest slices. Both must give the same samples. */
#include "daemon/influx/parser/parser.h"
#include "daemon/influx/parser/query.h"
#include "tests/unit/fed.h"

static void write_body(struct influx *influx, struct text body, size_t slice_size)
{
    static const char *const units[] = {"s", "ns", "ms"};
    const struct influx_precision *precision =
        influx_precision_find(units[body.size % LENGTH(units)], &(struct error){0});
    struct feed *feed = influx->points.feed;
    feed_begin(feed, "sender", feed->delivery + 1);
    while (body.size > 0) {
        struct text slice = influx_slice(influx, body, slice_size);
        assert(slice.size > 0 && slice.size <= body.size);
        influx_has_dated(influx, slice, precision, FED_NOW);
        influx_feed(influx, slice, precision);
        body = (struct text){body.data + slice.size, body.size - slice.size};
    }
}

static struct fed *take(struct text input, size_t slice_size, size_t max_series)
{
    struct fed *fed = fed_new(max_series);
    static struct text parts[] = {{"t", 1}, {"", 0}};
    static const struct pattern totals = {parts, LENGTH(parts)}; /* t* */
    fed->feed.cumulative = &totals;
    fed->feed.cumulative_count = 1;
    struct influx influx;
    influx_init(&influx, &fed->feed);
    for (int turn = 0; turn < 2; turn++) { /* the second is a retry, of series that have aged */
        write_body(&influx, input, slice_size);
        for (size_t i = 0; i < input.size % (3 * SERIES_CACHE_SWEEPS_A_LAP); i++)
            series_cache_sweep(&influx.points.cache, &fed->feed);
    }
    influx_free(&influx);
    return fed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text input = {(const char *)data, size};
    struct fed *whole = take(input, size, 100000), *sliced = take(input, 0, 100000);
    assert(feds_agree(whole, sliced));
    fed_free(whole);
    fed_free(sliced);
    fed_free(take(input, size, 2));

    char *query = strndup(input.data, size);
    influx_query_only_creates_database(query);
    free(query);
    return 0;
}

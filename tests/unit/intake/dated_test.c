/* Samples that their senders dated, and the cache of the series that lines write. */
#include "daemon/intake/line_points.h"
#include "daemon/stats/histogram.h"
#include "tests/unit/core.h"
#include "tests/unit/fed.h"

#define SERIES 5
#define CELLS 6
#define CELL_US INT64_C(10000000)

static uint32_t hold(struct fed *fed, uint32_t number)
{
    uint32_t slot;
    struct key *key = numbered_key(number);
    assert_true(intake_hold(&fed->intake, key_view(key), &slot, &(struct error){0}));
    free(key);
    return slot;
}

static double weight_of(struct text sketch)
{
    static struct histogram histogram;
    histogram_read(&histogram, sketch);
    double weight = 0;
    for (size_t i = 0; i < histogram.count; i++)
        weight += histogram.weights[i];
    return weight;
}

/* There are more cells than dated folds, many equal times, and more samples than a fold takes. No
 * slot is held between its samples. */
TEST(each_sample_is_in_the_bucket_of_its_time_whatever_their_order)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        uint64_t random = seed;
        struct fed *fed = fed_new(100);
        int64_t start_us = fed->intake.now_us - CELLS * CELL_US;
        struct moments expected[CELLS][SERIES];
        for (size_t i = 0; i < CELLS * SERIES; i++)
            expected[i / SERIES][i % SERIES] = MOMENTS_EMPTY;
        for (int i = 0; i < 12000; i++) {
            uint32_t series = random_below(&random, SERIES),
                     tick = random_below(&random, CELLS * 4);
            int64_t time_us = start_us + tick * CELL_US / 4;
            double value = random_below(&random, 1000), weight = random_below(&random, 9) ? 1 : 2;
            uint32_t slot = hold(fed, series);
            intake_add_dated(&fed->intake, slot, value, weight, time_us);
            intake_release(&fed->intake, slot);
            struct moments sample = moments_of_sample(value, weight);
            sample.last_us = (double)time_us;
            moments_combine(&expected[tick / 4][series], &sample);
        }

        struct seal *seal = intake_seal(&fed->intake);
        struct backlog backlog = {0};
        for (size_t i = 0; i < seal->changes.earlier.count; i++) {
            Piece__Part *part = piece_unpack(seal->changes.earlier.at[i]);
            backlog_add(&backlog, &fed->snapshot.history.grid, part, &(struct index){0});
            message_free(part);
        }
        assert_int_equal(backlog.deltas.count, CELLS);
        for (size_t i = 0; i < CELLS * SERIES; i++) {
            const struct delta *delta = backlog.deltas.at[i / SERIES];
            assert_int_equal(delta->span.from_ms * 1000,
                             start_us + (int64_t)(i / SERIES) * CELL_US);
            const struct moments *got = chunks_moments(&delta->by_key.chunks, i % SERIES);
            const struct moments *want =
                &expected[i / SERIES][delta->keys.at[i % SERIES]->data[7] - '0'];
            assert_double_is(got->count.hi, want->count.hi);
            assert_double_is(got->sum.hi, want->sum.hi);
            assert_double_is(got->last, want->last);
            assert_double_is(got->last_us, want->last_us);
            assert_true(fabs(got->m2.hi / want->m2.hi - 1) < 1e-13);
            assert_double_is(weight_of(delta_sketch(&delta->by_key, i % SERIES)), want->count.hi);
        }
        assert_true(intake_is_empty(&fed->intake));
        backlog_free(&backlog);
        seal_free(seal);
        fed_free(fed);
    }
}

TEST(with_no_history_times_that_are_hours_apart_still_decide_last)
{
    struct fed *fed = fed_new(100);
    fed->snapshot.history.grid.tiers.count = 0;
    uint32_t slot = hold(fed, 0);
    for (int64_t minutes = 1; minutes < 600; minutes++)
        intake_add_dated(&fed->intake, slot, (double)minutes, 1, -(minutes * 37 % 600) * 60000000);
    intake_release(&fed->intake, slot);
    struct moments moments = fed_series(fed, "k0000000");
    assert_double_is(moments.count.hi, 599);
    assert_double_is(moments.last, 373); /* 373 times 37 is 1 more than a multiple of 600 */
    assert_double_is(moments.last_us, -60000000);
    fed_free(fed);
}

/* ---- The cache ---- */

static size_t parsed, padding;

static bool hold_padded(struct feed *feed, struct text series, struct text field,
                        struct feed_series *held, struct error *error)
{
    static char filler[4000];
    (void)field;
    parsed++;
    struct tag tags[2] = {{text_of("k"), {memset(filler, 'x', padding), padding}}};
    return feed_hold(feed, series, tags, 1, POINT_UNTYPED, held, error);
}

/* Adds a point to every `step`th series, and returns how many of them the cache lacked. */
static size_t add_points(struct line_points *points, uint32_t count, uint32_t step)
{
    parsed = 0;
    for (uint32_t i = 0; i < count; i += step) {
        struct key *key = numbered_key(i);
        line_points_add(points, &(struct point_line){.series = key_view(key), .unix_seconds = NAN},
                        &(struct point_field){.value = i}, 1);
        line_points_flush(points);
        free(key);
    }
    return parsed;
}

static void sweep_a_lap(struct line_points *points)
{
    for (int i = 0; i < SERIES_CACHE_SWEEPS_A_LAP; i++)
        series_cache_sweep(&points->cache, points->feed);
}

TEST(the_cache_keeps_the_series_in_use_and_forgets_the_others)
{
    struct fed *fed = fed_new(10000);
    struct line_points points = {.feed = &fed->feed, .hold = hold_padded};
    padding = 1;
    assert_int_equal(add_points(&points, 2000, 1), 2000);
    for (int lap = 0; lap < 3; lap++) {
        assert_int_equal(add_points(&points, 2000, 4), 0);
        sweep_a_lap(&points);
    }
    assert_int_equal(points.cache.count, 500);
    assert_int_equal(add_points(&points, 2000, 1), 1500);
    assert_double_is(fed_series(fed, "k0001996{k=x}").sum.hi, 5 * 1996);
    for (int lap = 0; lap < 3; lap++)
        sweep_a_lap(&points);
    assert_null(points.cache.places);
    line_points_free(&points);
    fed_free(fed);
}

TEST(series_count_when_the_cache_is_full)
{
    struct fed *fed = fed_new(1000000);
    struct line_points points = {.feed = &fed->feed, .hold = hold_padded};
    padding = 4000;
    add_points(&points, 17000, 1);
    assert_in_range(points.cache.bytes, SERIES_CACHE_MAX_BYTES - 5000, SERIES_CACHE_MAX_BYTES);
    assert_int_equal(add_points(&points, 17000, 1), 17000 - points.cache.count);
    assert_int_equal(fed->intake.counts.scalar_samples, 34000);
    line_points_free(&points);
    fed_free(fed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_sample_is_in_the_bucket_of_its_time_whatever_their_order),
        cmocka_unit_test(with_no_history_times_that_are_hours_apart_still_decide_last),
        cmocka_unit_test(the_cache_keeps_the_series_in_use_and_forgets_the_others),
        cmocka_unit_test(series_count_when_the_cache_is_full),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}

#include "daemon/series/backlog.h"
#include "tests/unit/core.h"

static const struct grid usual = {{3, {6, 10, 12}, {10000, 60000, 300000}}, .origin_unix_ms = 4321};

static void add(struct backlog *backlog, const struct grid *grid, struct time_span span)
{
    struct moments sample = moments_of_sample((double)span.from_ms, 1);
    delta_add_key(backlog_delta(backlog, grid, span), text_of("x"), &sample, NO_SKETCH);
}

/* Each sample's value is its time. Returns their number. */
static double check_spans(const struct backlog *backlog)
{
    double count = 0;
    for (size_t i = 0; i < backlog->deltas.count; i++) {
        const struct delta *delta = backlog->deltas.at[i];
        const struct moments *moments = chunks_moments(&delta->by_key.chunks, 0);
        assert_true((double)delta->span.from_ms <= moments->min);
        assert_true(moments->max < (double)delta->span.to_ms);
        assert_true(i == 0 || backlog->deltas.at[i - 1]->span.to_ms <= delta->span.from_ms);
        count += moments->count.hi;
    }
    return count;
}

/* The grid's own clock stands still, as it does while rounds are stuck. */
TEST(a_day_of_waiting_takes_no_more_deltas_than_the_history_has_buckets)
{
    struct backlog backlog = {0};
    for (int64_t time_ms = 0; time_ms < 24 * 3600000; time_ms += 3000) {
        add(&backlog, &usual, span_of_us(time_ms * 1000));
        assert_in_range(backlog.deltas.count, 1, 1 + 6 + 10 + 12 + 1);
    }
    assert_double_is(check_spans(&backlog), 24 * 1200);
    for (size_t i = 1; i < backlog.deltas.count; i++) {
        struct time_span span = backlog.deltas.at[i]->span;
        int64_t age_ms = backlog_end_ms(&backlog) - span.from_ms;
        int64_t width_ms = age_ms <= 60000 ? 10000 : age_ms <= 600000 ? 60000 : 300000;
        assert_int_equal((span.from_ms + 4321) / width_ms, (span.to_ms - 1 + 4321) / width_ms);
    }
    backlog_free(&backlog);
}

TEST(samples_of_any_time_and_span_stay_within_their_deltas)
{
    for (uint64_t first = 1; first <= 200; first++) {
        uint64_t seed = first;
        struct backlog backlog = {0};
        for (int added = 1; added <= 100; added++) {
            int64_t time_ms = 10000 * added - (int64_t)random_below(&seed, 1u << added % 24);
            int64_t length_ms = random_below(&seed, 10) ? 1 : 1 + random_below(&seed, 40000);
            add(&backlog, &usual, (struct time_span){time_ms, time_ms + length_ms});
            assert_double_is(check_spans(&backlog), added);
        }
        backlog_free(&backlog);
    }
}

TEST(samples_from_before_a_young_history_stay_apart_from_those_in_it)
{
    struct grid young = usual;
    young.from_ms = 1000500;
    young.clock_ms = 2000000;
    struct backlog backlog = {0};
    for (int64_t time_ms = 999000; time_ms < 1002000; time_ms += 100)
        add(&backlog, &young, span_of_us(time_ms * 1000));
    assert_int_equal(backlog.deltas.count, 2);
    assert_int_equal(backlog.deltas.at[1]->span.from_ms, young.from_ms);
    backlog_free(&backlog);
}

TEST(with_no_history_all_times_share_one_delta)
{
    struct backlog backlog = {0};
    for (int64_t time_ms = -5000; time_ms < 5000000; time_ms += 999)
        add(&backlog, &(struct grid){0}, span_of_us(time_ms * 1000));
    assert_int_equal(backlog.deltas.count, 1);
    backlog_free(&backlog);
}

TEST(two_parts_that_bring_one_new_key_make_one_series)
{
    struct replica replica = {.working.history.grid = usual};
    Piece__Epoch epoch = PIECE__EPOCH__INIT;
    epoch.clock_ms = epoch.unix_ms = 30000;
    replica_begin_epoch(&replica, &epoch);
    struct backlog backlog = {0};
    add(&backlog, &replica.working.history.grid, span_of_us(20000000));
    add(&backlog, &replica.working.history.grid, span_of_us(19999999));
    struct pieces parts = {0};
    backlog_encode(&backlog, &parts);
    assert_int_equal(parts.count, 2);
    for (size_t i = 0; i < parts.count; i++)
        replica_apply(&replica, parts.at[i]);
    assert_int_equal(replica.working.series_count, 1);
    assert_double_is(bucket_read(&replica.working.history.buckets[0], 0).sum.hi, 19999);
    assert_double_is(bucket_read(&replica.working.history.buckets[1], 0).sum.hi, 20000);
    pieces_release(&parts);
    backlog_free(&backlog);
    replica_free(&replica);
}

/* ---- With the archive's cells ---- */

#define NOW_MS (100 * DAY_MS)
#define SERIES 50

static struct grid with_archive(int64_t archive_ms)
{
    struct grid grid = usual;
    grid.archive_ms = archive_ms;
    grid.clock_ms = NOW_MS;
    grid.archive_from_ms = NOW_MS - archive_ms;
    grid.from_ms = grid_edge(&grid, grid.tiers.count);
    return grid;
}

/* Adds a sample whose value is its time. */
static void add_by_id(struct backlog *backlog, const struct grid *grid, uint32_t id,
                      int64_t time_ms)
{
    struct moments sample = moments_of_sample((double)time_ms, 1);
    delta_add_id(backlog_delta(backlog, grid, span_of_us(time_ms * 1000)), id, &sample, NO_SKETCH);
}

/* As check_spans, for all the series by id. */
static double check_ids(const struct backlog *backlog)
{
    double count = 0;
    for (size_t i = 0; i < backlog->deltas.count; i++) {
        const struct delta *delta = backlog->deltas.at[i];
        assert_true(i == 0 || backlog->deltas.at[i - 1]->span.to_ms <= delta->span.from_ms);
        for (size_t place = 0; place < delta_count_ids(delta); place++) {
            const struct moments *moments = chunks_moments(&delta->by_id.chunks, place);
            assert_true((double)delta->span.from_ms <= moments->min);
            assert_true(moments->max < (double)delta->span.to_ms);
            count += moments->count.hi;
        }
    }
    return count;
}

static bool is_within_a_cell(const struct grid *grid, const struct delta *delta)
{
    return delta->span.to_ms <= grid_cell(grid, delta->span.from_ms).to_ms;
}

static size_t bytes_before(const struct backlog *backlog, int64_t time_ms)
{
    size_t bytes = 0;
    for (size_t i = 0; i < backlog->deltas.count; i++)
        if (backlog->deltas.at[i]->span.to_ms <= time_ms)
            bytes += delta_bytes(backlog->deltas.at[i]);
    return bytes;
}

TEST(a_backfill_in_any_order_has_one_delta_for_each_cell_that_it_touches)
{
    for (uint64_t first = 1; first <= 20; first++) {
        uint64_t seed = first;
        struct grid grid = with_archive((first % 2 ? 30 : 390) * DAY_MS);
        struct backlog halves[2] = {0};
        for (int i = 0; i < 20000; i++) {
            int64_t age_ms = random_below(&seed, 1u << (2 + i % 24)) * INT64_C(1000);
            add_by_id(&halves[random_below(&seed, 2)], &grid, random_below(&seed, 1000000000),
                      NOW_MS - age_ms);
        }
        backlog_move(&halves[0], &grid, &halves[1]);
        assert_double_is(check_ids(&halves[0]), 20000);
        assert_true(halves[0].deltas.count > 1000);
        for (size_t i = 0; i < halves[0].deltas.count; i++) {
            const struct delta *delta = halves[0].deltas.at[i];
            assert_true(is_within_a_cell(&grid, delta));
            assert_true(i == 0 || halves[0].deltas.at[i - 1]->span.to_ms <=
                                      grid_cell(&grid, delta->span.from_ms).from_ms);
            assert_in_range(delta->places.by_id.count, 0, 16 * (delta_count_ids(delta) + 1));
        }
        backlog_free(&halves[0]);
        backlog_free(&halves[1]);
    }
}

TEST(only_samples_from_before_the_history_count_as_old_and_only_with_an_archive)
{
    struct grid grid = with_archive(30 * DAY_MS), none = with_archive(0);
    struct backlog backlog = {0};
    add_by_id(&backlog, &grid, 1, grid.from_ms);
    assert_int_equal(backlog_old_memory(&backlog, &grid), 0);
    add_by_id(&backlog, &grid, 1, grid.from_ms - 1);
    size_t one = backlog_old_memory(&backlog, &grid);
    assert_in_range(one, sizeof(struct moments), 2048);
    assert_int_equal(backlog_old_memory(&backlog, &none), 0);
    /* The grid's clock stands still, and a later sample shows that the first has aged. */
    add_by_id(&backlog, &grid, 1, NOW_MS + HOUR_MS);
    assert_int_equal(backlog_old_memory(&backlog, &grid), 2 * one);
    backlog_free(&backlog);
}

/* Adds a sample to each series every 100 s, while the grid stands still, and bounds the backlog. */
static double wait_alone(struct backlog *backlog, const struct grid *grid, int64_t for_ms,
                         size_t max_deltas)
{
    double count = 0;
    size_t max_bytes = max_deltas * SERIES * sizeof(struct moments);
    for (int64_t time_ms = NOW_MS; time_ms < NOW_MS + for_ms; time_ms += 100000) {
        for (uint32_t id = 0; id < SERIES; id++)
            add_by_id(backlog, grid, id, time_ms);
        count += SERIES;
        backlog_bound(backlog, grid, max_bytes);
        assert_in_range(bytes_before(backlog, backlog_old_before_ms(grid, time_ms + 1)), 0,
                        max_bytes);
    }
    return count;
}

static bool is_within_an_hour(const struct grid *grid, const struct delta *delta)
{
    return delta->span.to_ms <= grid_multiple(grid, HOUR_MS, delta->span.from_ms).to_ms;
}

TEST(past_the_bound_the_oldest_deltas_of_one_hour_merge_first)
{
    struct grid grid = with_archive(30 * DAY_MS);
    struct backlog backlog = {0};
    double count = wait_alone(&backlog, &grid, DAY_MS, 100);
    assert_double_is(check_ids(&backlog), count);
    size_t fine = 0;
    for (size_t i = 0; i < backlog.deltas.count; i++) {
        const struct delta *delta = backlog.deltas.at[i];
        assert_true(is_within_an_hour(&grid, delta));
        bool is_fine = delta->span.to_ms - delta->span.from_ms <= ARCHIVE_FINE_MS;
        assert_true(is_fine || fine == 0);
        fine += is_fine && i > 0;
    }
    assert_in_range(fine, 80, 120);
    backlog_free(&backlog);
}

TEST(when_hours_are_not_enough_the_oldest_merge_but_not_those_of_a_backfill)
{
    struct grid grid = with_archive(30 * DAY_MS);
    struct backlog backlog = {0};
    enum {
        BACKFILLED = 700
    };
    for (int i = 1; i <= BACKFILLED; i++)
        add_by_id(&backlog, &grid, 0, grid.from_ms - i * HOUR_MS);
    double count = wait_alone(&backlog, &grid, 20 * DAY_MS, 100);
    assert_double_is(check_ids(&backlog), count + BACKFILLED);
    for (size_t i = 0; i < backlog.deltas.count; i++)
        assert_int_equal(is_within_an_hour(&grid, backlog.deltas.at[i]), i != BACKFILLED);
    assert_int_equal(backlog.deltas.at[BACKFILLED]->span.from_ms, NOW_MS);

    /* A replay has a newer grid, by which all its deltas are from before the history. */
    grid.clock_ms = backlog_end_ms(&backlog);
    grid.from_ms = grid_edge(&grid, grid.tiers.count);
    backlog_bound(&backlog, &grid, 1);
    assert_int_equal(bytes_before(&backlog, grid.from_ms), SERIES * sizeof(struct moments));
    assert_double_is(check_ids(&backlog), count + BACKFILLED);
    backlog_free(&backlog);
}

TEST(removed_series_go_back_to_their_keys_in_deltas_of_any_size)
{
    enum {
        IDS = 300,
        STRIDE = 1000
    };
    for (uint64_t first = 1; first <= 40; first++) {
        uint64_t seed = first;
        uint32_t stride = first % 2 ? STRIDE : 1;
        struct grid grid = with_archive(30 * DAY_MS);
        struct backlog backlog = {0};
        VEC(const struct key *) keys = {0};
        bool is_removed[IDS];
        for (uint32_t i = 0; i < IDS; i++)
            if ((is_removed[i] = random_below(&seed, 40) < first))
                vec_push(&keys, numbered_key(i * stride));
        double kept = 0, by_key = 0;
        for (int i = 0; i < 3000; i++) {
            uint32_t series = random_below(&seed, IDS);
            add_by_id(&backlog, &grid, series * stride,
                      NOW_MS - random_below(&seed, 1u << i % 10) * HOUR_MS);
            kept += !is_removed[series];
        }
        backlog_unresolve(&backlog, keys.at, keys.count);
        assert_double_is(check_ids(&backlog), kept);
        for (size_t i = 0; i < backlog.deltas.count; i++) {
            const struct delta *delta = backlog.deltas.at[i];
            for (size_t place = 0; place < delta_count_ids(delta); place++) {
                assert_false(is_removed[delta_id(delta, place) / stride]);
                assert_int_equal(places_get(&delta->places, delta_id(delta, place)), place + 1);
            }
            for (size_t place = 0; place < delta->keys.count; place++)
                by_key += chunks_moments(&delta->by_key.chunks, place)->count.hi;
        }
        assert_double_is(by_key, 3000 - kept);
        for (size_t i = 0; i < keys.count; i++)
            free((void *)keys.at[i]);
        vec_free(&keys);
        backlog_free(&backlog);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_day_of_waiting_takes_no_more_deltas_than_the_history_has_buckets),
        cmocka_unit_test(samples_of_any_time_and_span_stay_within_their_deltas),
        cmocka_unit_test(samples_from_before_a_young_history_stay_apart_from_those_in_it),
        cmocka_unit_test(with_no_history_all_times_share_one_delta),
        cmocka_unit_test(two_parts_that_bring_one_new_key_make_one_series),
        cmocka_unit_test(a_backfill_in_any_order_has_one_delta_for_each_cell_that_it_touches),
        cmocka_unit_test(
            only_samples_from_before_the_history_count_as_old_and_only_with_an_archive),
        cmocka_unit_test(past_the_bound_the_oldest_deltas_of_one_hour_merge_first),
        cmocka_unit_test(when_hours_are_not_enough_the_oldest_merge_but_not_those_of_a_backfill),
        cmocka_unit_test(removed_series_go_back_to_their_keys_in_deltas_of_any_size),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}

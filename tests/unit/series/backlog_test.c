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
        const struct delta *delta = &backlog->deltas.at[i];
        const struct moments *moments = chunks_moments(&delta->by_key.chunks, 0);
        assert_true((double)delta->span.from_ms <= moments->min);
        assert_true(moments->max < (double)delta->span.to_ms);
        assert_true(i == 0 || delta[-1].span.to_ms <= delta->span.from_ms);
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
        struct time_span span = backlog.deltas.at[i].span;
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
    assert_int_equal(backlog.deltas.at[1].span.from_ms, young.from_ms);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_day_of_waiting_takes_no_more_deltas_than_the_history_has_buckets),
        cmocka_unit_test(samples_of_any_time_and_span_stay_within_their_deltas),
        cmocka_unit_test(samples_from_before_a_young_history_stay_apart_from_those_in_it),
        cmocka_unit_test(with_no_history_all_times_share_one_delta),
        cmocka_unit_test(two_parts_that_bring_one_new_key_make_one_series),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}

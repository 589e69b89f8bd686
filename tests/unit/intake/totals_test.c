#include "daemon/intake/totals.h"
#include "tests/unit/core.h"

#define BEGAN 1e9 /* when the node began to listen */
#define ROOMY (1u << 20)
#define BASELINE (-1.0)
#define REPEATED (-2.0)
#define NO_ROOM (-3.0)

static struct totals totals, *moved;

static int begin(void **state)
{
    totals_init(&totals, BEGAN);
    return set_index_secret(state);
}

static int end(void **state)
{
    (void)state;
    totals_free(&totals);
    return totals.bytes != 0;
}

/* Times count from BEGAN. The point arrives at its own time. */
static struct total_point at(double seconds, double start)
{
    return (struct total_point){1, 0, text_of("x"), BEGAN + seconds, BEGAN + start, BEGAN + seconds,
                                0};
}

static double step_within(struct total_point point, struct amount *amount, size_t max_bytes)
{
    static const double marks[] = {
        [TOTAL_BASELINE] = BASELINE, [TOTAL_REPEATED] = REPEATED, [TOTAL_NO_ROOM] = NO_ROOM};
    enum total_outcome outcome = totals_step(&totals, &point, amount, max_bytes, moved);
    return outcome == TOTAL_GAINED ? amount->value : marks[outcome];
}

static double gain(struct total_point point, double value)
{
    return step_within(point, &(struct amount){.value = value}, ROOMY);
}

static struct total_point named(struct total_point point, const char *key, uint64_t sender)
{
    point.key = text_of(key);
    point.sender = sender;
    return point;
}

TEST(a_total_gives_its_gains_through_a_reset_and_a_retry)
{
    assert_double_is(gain(at(10, NAN), 500), BASELINE);
    assert_double_is(gain(at(20, NAN), 530), 30);
    assert_double_is(gain(at(30, NAN), 530), 0);
    assert_double_is(gain(at(40, NAN), 7), 7);
    assert_double_is(gain(at(30, NAN), 530), REPEATED);
    assert_double_is(gain(at(40, NAN), 7), REPEATED);
    assert_double_is(gain(at(40, NAN), 9), 2); /* timestamps in whole seconds */
    assert_double_is(gain(at(40, NAN), 7), REPEATED);
    assert_double_is(gain(at(50, NAN), 10), 1);
}

TEST(a_total_that_wobbles_was_not_reset)
{
    assert_double_is(gain(at(1, NAN), 100000), BASELINE);
    assert_double_is(gain(at(2, NAN), 99999), 0);
    assert_double_is(gain(at(3, NAN), 100005), 5);
}

TEST(totals_with_no_timestamp_or_a_wrong_one_go_by_their_arrival)
{
    struct total_point undated = at(1, NAN), ahead = at(2, NAN);
    undated.unix_seconds = NAN;
    ahead.unix_seconds += 1e8;
    assert_double_is(gain(undated, 5), BASELINE);
    assert_double_is(gain(undated, 2), 2);
    assert_double_is(gain(ahead, 6), 4);
    assert_double_is(gain(at(3, NAN), 7), 1);
}

TEST(a_total_goes_on_after_the_nodes_clock_has_stepped_back)
{
    assert_double_is(gain(at(3600, NAN), 500), BASELINE);
    assert_double_is(gain(at(10, NAN), 530), 30);
    assert_double_is(gain(at(20, NAN), 540), 10);
    assert_double_is(gain(at(10, NAN), 530), REPEATED);
}

TEST(each_sender_has_its_own_totals)
{
    assert_double_is(gain(named(at(1, NAN), "x", 1), 100), BASELINE);
    assert_double_is(gain(named(at(1, NAN), "x", 2), 7), BASELINE);
    assert_double_is(gain(named(at(2, NAN), "x", 1), 101), 1);
    assert_double_is(gain(named(at(2, NAN), "x", 2), 9), 2);
}

TEST(a_total_counts_from_zero_only_if_nobody_can_have_counted_it)
{
    assert_double_is(gain(named(at(65, 5), "x", 1), 3), 3);
    assert_double_is(gain(named(at(65, -1), "x", 2), 3), BASELINE); /* before this node */
    assert_double_is(gain(named(at(400, 5), "x", 3), 3), BASELINE); /* from another node */
    assert_double_is(gain(named(at(65, 65), "x", 4), 3), BASELINE); /* an unknown start */
    assert_double_is(gain(named(at(4000, 5), "late", 1), 8), 8);    /* its sender is known */
    struct total_point ahead = named(at(40, 10), "x", 5); /* it began 10 s before this node */
    ahead.now_unix_seconds -= 20;
    assert_double_is(gain(ahead, 3), BASELINE);
}

TEST(a_total_that_was_forgotten_never_counts_twice)
{
    const double later = TOTALS_KEPT_SECONDS + 100;
    assert_double_is(gain(named(at(10, 5), "idle", 1), 3), 3);
    assert_double_is(gain(named(at(10, 5), "alone", 2), 3), 3);
    assert_double_is(gain(named(at(later, 5), "busy", 1), 1), 1);
    totals_expire(&totals, BEGAN + later);
    assert_int_equal(totals.by_key.count, 1);
    assert_double_is(gain(named(at(later, 5), "idle", 1), 3), BASELINE);
    assert_double_is(gain(named(at(later, 5), "alone", 2), 3), BASELINE);
    assert_double_is(gain(named(at(later, 20), "younger", 1), 3), 3);
}

/* The point comes again 100 s after the node began, and its series was deleted before that. */
static struct total_point anew(struct total_point point)
{
    point.now_unix_seconds = BEGAN + 100;
    point.deleted_unix_seconds = BEGAN + 90;
    return point;
}

TEST(a_deleted_total_gives_the_same_gains_when_it_is_sent_anew)
{
    assert_double_is(gain(at(10, 5), 50), 50);
    assert_double_is(gain(at(20, 5), 70), 20);
    assert_double_is(gain(anew(at(10, 5)), 50), 50);
    assert_double_is(gain(anew(at(20, 5)), 70), 20);
    assert_double_is(gain(anew(at(10, 5)), 50), REPEATED);
    assert_double_is(gain(at(110, 5), 75), 5);

    assert_double_is(gain(named(at(10, 5), "one point", 1), 9), 9);
    assert_double_is(gain(anew(named(at(10, 5), "one point", 1)), 9), 9);
}

TEST(a_late_retry_does_not_bring_back_the_rest_of_a_deleted_total)
{
    assert_double_is(gain(at(10, NAN), 100), BASELINE);
    assert_double_is(gain(at(20, NAN), 400), 300);
    assert_double_is(gain(anew(at(10, NAN)), 100), BASELINE);
    assert_double_is(gain(at(110, NAN), 410), BASELINE);
    assert_double_is(gain(at(120, NAN), 415), 5);
}

TEST(when_full_only_idle_totals_give_way)
{
    struct amount amount = {.value = 1};
    assert_double_is(step_within(named(at(0, NAN), "a", 1), &amount, 1), BASELINE);
    assert_double_is(step_within(named(at(599, NAN), "b", 1), &amount, 1), NO_ROOM);
    assert_double_is(step_within(named(at(601, NAN), "b", 1), &amount, 1), BASELINE);
    assert_int_equal(totals.by_key.count, 1);
}

static struct histogram bins;

/* A sender's histogram of these samples, which must rise. */
static struct amount histogram_of(const double *samples, size_t count)
{
    struct amount amount = {
        (double)count, true, 0, {.min = samples[0], .max = samples[count - 1]}, &bins};
    bins = (struct histogram){0};
    for (size_t i = 0; i < count; i++) {
        struct sketch sketch = sketch_of_sample(samples[i], 1);
        histogram_add(&bins, sketch_view(&sketch));
        amount.sum += samples[i];
    }
    return amount;
}

#define HISTOGRAM(...) histogram_of((double[]){__VA_ARGS__}, LENGTH(((double[]){__VA_ARGS__})))

TEST(a_histogram_gains_its_new_samples_and_knows_only_the_extremes_that_moved)
{
    struct amount amount = HISTOGRAM(2, 4);
    assert_double_is(step_within(at(10, 5), &amount, ROOMY), 2);
    assert_false(amount.extremes.min_is_bound || amount.extremes.max_is_bound);

    amount = HISTOGRAM(2, 4, 4, 9);
    assert_double_is(step_within(at(20, 5), &amount, ROOMY), 2);
    assert_double_is(amount.sum, 13);
    assert_true(amount.extremes.min_is_bound && !amount.extremes.max_is_bound);
    assert_int_equal(bins.count, 2);
    assert_int_equal(bins.bins[0], bin_of(4));
    assert_double_is(bins.weights[0], 1);

    amount = HISTOGRAM(2, 4, 4, 9);
    assert_double_is(step_within(at(30, 5), &amount, ROOMY), 0);

    amount = HISTOGRAM(5, 5, 5, 5, 5); /* more samples, and yet a reset */
    assert_double_is(step_within(at(40, 5), &amount, ROOMY), 5);
    assert_double_is(amount.sum, 25);
    assert_double_is(bins.weights[0], 5);
}

/* Whatever is lost or sent again, the gains add up to the last value that arrived. */
TEST(gains_add_up_over_any_losses_and_retries)
{
    for (uint64_t seed = 1; seed <= 200; seed++) {
        uint64_t random = seed;
        double values[50] = {0}, gained = 0;
        uint32_t newest = 0;
        for (uint32_t i = 1; i < LENGTH(values); i++) {
            values[i] = values[i - 1] + random_below(&random, 4);
            for (uint32_t tries = random_below(&random, 3); tries > 0; tries--) {
                uint32_t sent = i - random_below(&random, i < 3 ? i : 3);
                struct total_point point = named(at(sent, 0), "x", seed);
                point.now_unix_seconds = BEGAN + i;
                gained += fmax(gain(point, values[sent]), 0);
                newest = sent > newest ? sent : newest;
            }
        }
        assert_double_is(gained, values[newest]);
    }
}

static void restart_from(struct totals *first, struct totals *second)
{
    struct pieces pieces = {0};
    totals_encode(first, &pieces);
    totals_encode(second, &pieces);
    totals_free(first);
    totals_free(second);
    totals_free(&totals);
    totals_init(&totals, BEGAN);
    moved = NULL;
    for (size_t i = 0; i < pieces.count; i++)
        totals_decode(&totals, pieces.at[i]);
    pieces_release(&pieces);
}

TEST(copies_give_the_latest_of_each_total_whichever_worker_commits_first)
{
    struct totals older, newer;
    totals_init(moved = &older, 0);
    assert_double_is(gain(named(at(10, 5), "idle", 2), 3), 3);
    assert_double_is(gain(named(at(1000, NAN), "x", 2), 100), BASELINE);
    struct amount amount = HISTOGRAM(2, 4);
    assert_double_is(step_within(at(1000, 990), &amount, ROOMY), 2);
    totals_init(moved = &newer, 0);
    assert_double_is(gain(named(at(1001, NAN), "x", 2), 130), 30);
    restart_from(&newer, &older);

    assert_double_is(gain(named(at(1001, NAN), "x", 2), 130), REPEATED);
    assert_double_is(gain(named(at(1002, NAN), "x", 2), 135), 5);
    assert_double_is(gain(named(at(4000, 5), "late", 2), 8), 8); /* its sender is known */
    amount = HISTOGRAM(2, 4, 9);
    assert_double_is(step_within(at(1010, 990), &amount, ROOMY), 1);
    assert_true(amount.sum == 9 && amount.extremes.min_is_bound && bins.count == 1);
    assert_double_is(gain(named(at(1e6, 5), "idle", 2), 4), BASELINE); /* after days down */
}

TEST(copies_leave_out_the_totals_that_were_forgotten)
{
    struct totals older, newer;
    struct amount amount = {.value = 1};
    totals_init(moved = &older, 0);
    assert_double_is(step_within(named(at(0, NAN), "a", 1), &amount, 1), BASELINE);
    totals_init(moved = &newer, 0);
    assert_double_is(step_within(named(at(601, NAN), "b", 1), &amount, 1), BASELINE);
    restart_from(&older, &newer);
    assert_int_equal(totals.by_key.count, 1);
    assert_double_is(gain(named(at(602, NAN), "b", 1), 3), 2);
}

int main(void)
{
#define CASE(name) cmocka_unit_test_setup_teardown(name, begin, end)
    const struct CMUnitTest tests[] = {
        CASE(a_total_gives_its_gains_through_a_reset_and_a_retry),
        CASE(a_total_that_wobbles_was_not_reset),
        CASE(totals_with_no_timestamp_or_a_wrong_one_go_by_their_arrival),
        CASE(a_total_goes_on_after_the_nodes_clock_has_stepped_back),
        CASE(each_sender_has_its_own_totals),
        CASE(a_total_counts_from_zero_only_if_nobody_can_have_counted_it),
        CASE(a_total_that_was_forgotten_never_counts_twice),
        CASE(a_deleted_total_gives_the_same_gains_when_it_is_sent_anew),
        CASE(a_late_retry_does_not_bring_back_the_rest_of_a_deleted_total),
        CASE(when_full_only_idle_totals_give_way),
        CASE(a_histogram_gains_its_new_samples_and_knows_only_the_extremes_that_moved),
        CASE(gains_add_up_over_any_losses_and_retries),
        CASE(copies_give_the_latest_of_each_total_whichever_worker_commits_first),
        CASE(copies_leave_out_the_totals_that_were_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

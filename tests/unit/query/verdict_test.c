/* The verdict on single cases. verdict_rates_test.c has how often it errs. */
#include "daemon/query/student.h"
#include "tests/unit/query/comparing.h"

#define MEMORY_KB 263846100.0

static struct moments hosts[MAX_GROUPS];
static const struct outcome *outcome;

static struct moments summary(double count, double mean, double stddev)
{
    return moments_of_summary(count, mean, stddev * stddev * count, INFINITY, -INFINITY);
}

static struct moments flags(double count, double raised)
{
    struct moments moments = MOMENTS_EMPTY;
    struct moments zeros = moments_of_summary(count - raised, 0, 0, 0, 0),
                   ones = moments_of_summary(raised, 1, 0, 1, 1);
    moments_combine(&moments, &zeros);
    moments_combine(&moments, &ones);
    return moments;
}

static void fill(size_t begin, size_t end, struct moments moments)
{
    for (size_t i = begin; i < end; i++)
        hosts[i] = moments;
}

/* Step times whose means are spread evenly over 3% around `mean`. */
static void fill_steps(size_t begin, size_t end, double mean)
{
    for (size_t i = begin; i < end; i++) {
        double place = (double)(i - begin) / (double)(end - begin - 1) - 0.5;
        hosts[i] = summary(1000, mean * (1 + 0.03 * place), 0.02 * fabs(mean));
    }
}

static void compare(size_t count)
{
    outcome = compare_moments(hosts, count, NULL);
}

static void compare_with_effect(size_t count, double min_effect)
{
    Welford__Compare options = WELFORD__COMPARE__INIT;
    options.has_min_effect_case = WELFORD__COMPARE__HAS_MIN_EFFECT_MIN_EFFECT;
    options.min_effect = min_effect;
    outcome = compare_moments(hosts, count, &options);
}

#define assert_counts(odd, slight, apart)                                                          \
    do {                                                                                           \
        assert_int_equal(outcome->comparison.odd_groups, odd);                                     \
        assert_int_equal(outcome->comparison.slight_groups, slight);                               \
        assert_int_equal(outcome->comparison.apart_groups, apart);                                 \
    } while (0)

#define assert_odd(host) assert_int_equal(outcome->verdicts[host], VERDICT_ODD)

/* ---- The minimum effect ---- */

TEST(a_difference_under_the_minimum_effect_is_slight)
{
    fill(0, 20, summary(1000, 100, 0.1));
    hosts[3] = summary(1000, 100.5, 0.1);
    hosts[4] = summary(1000, 103, 0.1);
    compare(20);
    assert_counts(1, 1, 0);
    assert_odd(4);
    compare_with_effect(20, 0);
    assert_counts(2, 0, 0);
    compare_with_effect(20, 0.05);
    assert_counts(0, 2, 0);
}

/* ---- Populations ---- */

TEST(a_memory_total_that_is_4_kb_lower_on_60_of_200_hosts_is_not_odd)
{
    for (int count = 1; count <= 100; count *= 100) {
        fill(0, 60, moments_of_sample(MEMORY_KB - 4, count));
        fill(60, 200, moments_of_sample(MEMORY_KB, count));
        compare(200);
        assert_counts(0, 0, 60);
        assert_int_equal(outcome->comparison.populations, 2);

        fill(100, 110, moments_of_sample(MEMORY_KB / 2, count));
        compare(200);
        assert_counts(10, 0, 60);
        assert_odd(100);
    }
}

TEST(up_to_a_fifth_are_odd_and_more_are_a_population)
{
    for (size_t slow = 2; slow <= 50; slow++) {
        fill_steps(0, slow, 1.3);
        fill_steps(slow, 100, 1);
        compare(100);
        assert_counts(slow <= 20 ? slow : 0, 0, slow <= 20 ? 0 : slow);
        assert_int_equal(outcome->comparison.populations, slow <= 20 ? 1 : 2);
    }
}

TEST(a_host_that_is_unlike_every_population_is_odd)
{
    fill_steps(0, 30, 1.3);
    fill_steps(30, 100, 1);
    hosts[10] = summary(1000, 1.3 * 1.08, 0.02);
    hosts[50] = summary(1000, 1.08, 0.02);
    compare(100);
    assert_counts(2, 0, 29);
    assert_odd(10);
    assert_odd(50);

    fill_steps(100, 130, 0.7);
    compare(130);
    assert_counts(2, 0, 59);
    assert_int_equal(outcome->comparison.populations, 3);
}

/* The median lies between the halves, far from every host. */
TEST(a_slight_difference_within_one_of_two_halves_is_not_odd)
{
    fill(0, 50, moments_of_sample(MEMORY_KB, 10));
    fill(50, 100, moments_of_sample(2 * MEMORY_KB, 10));
    hosts[99] = moments_of_sample(2 * MEMORY_KB + 4, 10);
    compare(100);
    assert_counts(0, 0, 50);
}

TEST(whole_degrees_on_both_sides_of_the_median_are_not_odd)
{
    fill(0, 15, moments_of_sample(39, 1));
    fill(15, 85, moments_of_sample(40, 1));
    fill(85, 100, moments_of_sample(41, 1));
    hosts[50] = moments_of_sample(70, 1);
    compare(100);
    assert_counts(1, 0, 0);
    assert_odd(50);
}

/* ---- Noise ---- */

TEST(many_errors_are_odd_among_hosts_with_none_and_a_few_are_not)
{
    static const size_t sizes[] = {3, 4, 8, 64, 1000};
    for (const size_t *size = sizes; size < sizes + LENGTH(sizes); size++) {
        fill(0, *size, flags(1000, 0));
        hosts[0] = flags(1000, 2);
        compare(*size);
        assert_counts(0, 0, 0);

        hosts[1] = flags(1000, 40);
        compare(*size);
        assert_counts(1, 0, 0);
        assert_odd(1);
    }
}

TEST(an_error_each_on_a_third_of_the_hosts_is_no_population)
{
    fill(0, 20, flags(1000, 1));
    fill(20, 60, flags(1000, 0));
    hosts[0] = flags(1000, 1000);
    compare(60);
    assert_counts(1, 0, 0);
    assert_int_equal(outcome->comparison.populations, 1);
}

TEST(a_lone_sample_like_those_of_other_hosts_is_not_odd_nor_listed_first)
{
    fill(0, 64, flags(1000, 2));
    hosts[7] = flags(1, 1);
    hosts[9] = flags(1000, 100);
    compare(64);
    assert_counts(1, 0, 0);
    assert_int_equal(outcome->first, 9);
}

TEST(one_huge_stall_neither_blames_its_host_nor_hides_a_slow_one)
{
    fill_steps(0, 64, 1);
    struct moments stall = moments_of_sample(1e4, 1);
    moments_combine(&hosts[5], &stall);
    hosts[9] = summary(1000, 1.08, 0.02);
    compare(64);
    assert_counts(1, 0, 0);
    assert_odd(9);
}

TEST(a_steady_reading_that_is_one_unit_off_is_odd_only_where_a_unit_is_large)
{
    /* The usual reading, that of one host, and whether it is odd. */
    static const double cases[][3] = {
        {45, 46, 0},       {45, 44, 0},         {45, 48, 1},       {25, 27, 1}, {45000, 46000, 0},
        {45000, 48000, 1}, {0.045f, 0.046f, 0}, {0.045, 0.048, 1}, {8, 7, 1},   {0, 1, 1}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        fill(0, 8, moments_of_summary(60, cases[i][0], 0, cases[i][0], cases[i][0]));
        hosts[5] = moments_of_summary(60, cases[i][1], 0, cases[i][1], cases[i][1]);
        compare(8);
        assert_counts((uint64_t)cases[i][2], 0, 0);
    }
}

TEST(small_weights_do_not_hide_the_noise)
{
    fill(0, 64, flags(0.5, 0));
    hosts[0] = flags(0.5, 0.001);
    compare(64);
    assert_counts(0, 0, 0);
}

TEST(the_unit_and_the_sign_do_not_matter)
{
    static const double units[] = {1e-300, 1e-150, 1, -1, 9e99};
    for (const double *unit = units; unit < units + LENGTH(units); unit++) {
        for (size_t size = 4; size <= 64; size *= 16) {
            fill_steps(0, size, *unit);
            compare(size);
            assert_counts(0, 0, 0);
            hosts[1] = summary(1000, *unit * 1.1, *unit * 0.02);
            compare(size);
            assert_counts(1, 0, 0);
            assert_odd(1);
        }
    }
    fill_steps(0, 64, 1e-100);
    hosts[1] = summary(1000, 1e100, 1e98);
    compare(64);
    assert_counts(1, 0, 0);
}

/* ---- Other statistics ---- */

static struct estimate estimates[MAX_GROUPS];

static struct estimate of_moments(const char *statistic, struct moments moments)
{
    return estimate_host(statistic_named(statistic), &moments, NO_SKETCH, 1, NULL);
}

/* The median of 1,000 samples of `value`, with 200 others that spread from 0.5 to 2 if `is_wide`.
 */
static struct estimate median_of(double value, bool is_wide, struct arena *arena)
{
    struct moments moments = MOMENTS_EMPTY;
    struct sketch sketch = {0};
    for (int i = 0; i < (is_wide ? 1200 : 1000); i++) {
        double sample = i < 1000 ? value : pow(2, (i - 1100) / 100.0);
        struct moments one = moments_of_sample(sample, 1);
        struct sketch part = sketch_of_sample(sample, 1);
        moments_combine(&moments, &one);
        sketch_combine(&sketch, sketch_view(&part));
    }
    struct estimate estimate =
        estimate_host(statistic_named("p50"), &moments, sketch_view(&sketch), 1, arena);
    sketch_free(&sketch);
    return estimate;
}

/* Wide samples get buckets of 1.1%, and 1.0109 is an edge. */
TEST(a_quantile_must_differ_by_more_than_a_bucket)
{
    static const struct {
        double own;
        bool is_wide, is_odd;
    } cases[] = {{1.011, true, false}, {1.07, true, true}, {1.018, false, true}};
    Welford__Compare options = WELFORD__COMPARE__INIT;
    options.has_min_effect_case = WELFORD__COMPARE__HAS_MIN_EFFECT_MIN_EFFECT;
    struct arena arena = {0};
    for (size_t c = 0; c < LENGTH(cases); c++) {
        for (size_t i = 0; i < 64; i++)
            estimates[i] = median_of(i ? 1.0108 : cases[c].own, cases[c].is_wide, &arena);
        assert_true(estimates[0].value.hi > estimates[1].value.hi);
        outcome = compare_estimates(estimates, 64, &options);
        assert_counts((uint64_t)cases[c].is_odd, 0, 0);
    }
    arena_free(&arena);
}

TEST(a_last_sample_is_odd_only_if_the_others_of_its_host_agree)
{
    for (size_t i = 0; i < 8; i++) {
        hosts[i] = moments_of_summary(100, 10, 100, 8, 12);
        hosts[i].last = 9.5 + (double)i / 8;
        estimates[i] = of_moments("last", hosts[i]);
    }
    struct moments stall = moments_of_sample(100, 1);
    stall.last_us = 1;
    moments_combine(&hosts[3], &stall);
    estimates[3] = of_moments("last", hosts[3]);
    assert_double_is(estimates[3].value.hi, 100);
    outcome = compare_estimates(estimates, 8, NULL);
    assert_counts(0, 0, 0);

    hosts[3] = moments_of_summary(100, 100, 100, 98, 102);
    hosts[3].last = 100;
    estimates[3] = of_moments("last", hosts[3]);
    outcome = compare_estimates(estimates, 8, NULL);
    assert_counts(1, 0, 0);
}

TEST(two_totals_differ_by_noise_or_beyond_it)
{
    for (int errors = 15; errors < 10000; errors *= 300) {
        estimates[0] = of_moments("sum", moments_of_summary(5, 1, 0, 1, 1));
        estimates[1] = of_moments("sum", moments_of_summary(errors, 1, 0, 1, 1));
        const Welford__Difference *difference =
            compare_estimates(estimates, 2, NULL)->comparison.difference;
        assert_double_is(difference->size, errors - 5);
        assert_int_equal(difference->beyond_noise, errors > 15);
    }
}

/* ---- Two groups ---- */

TEST(two_groups_get_their_difference)
{
    hosts[0] = summary(101, 12, 10);
    hosts[1] = summary(101, 10, 10);
    compare(2);
    assert_double_is(outcome->comparison.difference->size, 2);
    assert_true(fabs(outcome->comparison.difference->standard_error - M_SQRT2) < 1e-12);
    assert_false(outcome->comparison.difference->beyond_noise);

    hosts[0] = summary(101, 15, 10);
    compare(2);
    assert_true(outcome->comparison.difference->beyond_noise);
    assert_counts(0, 0, 0);

    hosts[0] = moments_of_sample(1, 1);
    hosts[1] = moments_of_sample(1000, 1);
    compare(2);
    assert_true(isnan(outcome->comparison.difference->standard_error));
    assert_false(outcome->comparison.difference->beyond_noise);
}

/* ---- Student's distribution ---- */

TEST(the_tail_agrees_with_the_printed_tables)
{
    static const struct {
        double freedom, chance, t;
    } table[] = {{1, 0.002, 318.31}, {2, 0.002, 22.327}, {3, 0.001, 12.924}, {6, 0.001, 5.959},
                 {15, 0.002, 3.733}, {60, 0.001, 3.460}, {120, 0.001, 3.373}};
    for (size_t i = 0; i < LENGTH(table); i++) {
        assert_true(student_is_rare(-1.001 * table[i].t, table[i].freedom, table[i].chance));
        assert_false(student_is_rare(0.999 * table[i].t, table[i].freedom, table[i].chance));
    }
    assert_true(student_is_rare(INFINITY, 1, 1e-12));
    assert_false(student_is_rare(INFINITY, 0.5, 0.002));
    assert_false(student_is_rare(NAN, 10, 0.002));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_difference_under_the_minimum_effect_is_slight),
        cmocka_unit_test(a_memory_total_that_is_4_kb_lower_on_60_of_200_hosts_is_not_odd),
        cmocka_unit_test(up_to_a_fifth_are_odd_and_more_are_a_population),
        cmocka_unit_test(a_host_that_is_unlike_every_population_is_odd),
        cmocka_unit_test(a_slight_difference_within_one_of_two_halves_is_not_odd),
        cmocka_unit_test(whole_degrees_on_both_sides_of_the_median_are_not_odd),
        cmocka_unit_test(many_errors_are_odd_among_hosts_with_none_and_a_few_are_not),
        cmocka_unit_test(an_error_each_on_a_third_of_the_hosts_is_no_population),
        cmocka_unit_test(a_lone_sample_like_those_of_other_hosts_is_not_odd_nor_listed_first),
        cmocka_unit_test(one_huge_stall_neither_blames_its_host_nor_hides_a_slow_one),
        cmocka_unit_test(a_steady_reading_that_is_one_unit_off_is_odd_only_where_a_unit_is_large),
        cmocka_unit_test(small_weights_do_not_hide_the_noise),
        cmocka_unit_test(the_unit_and_the_sign_do_not_matter),
        cmocka_unit_test(a_quantile_must_differ_by_more_than_a_bucket),
        cmocka_unit_test(a_last_sample_is_odd_only_if_the_others_of_its_host_agree),
        cmocka_unit_test(two_totals_differ_by_noise_or_beyond_it),
        cmocka_unit_test(two_groups_get_their_difference),
        cmocka_unit_test(the_tail_agrees_with_the_printed_tables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

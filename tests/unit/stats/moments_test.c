/* The state and the choice of fold, by example. fold_test.c has the properties. */
#include "daemon/stats/fold.h"
#include "daemon/stats/scalar.h"
#include "tests/unit/unit.h"

TEST(an_empty_side_changes_no_bit)
{
    struct moments some = moments_of_sample(0.1, 0.3), empty = MOMENTS_EMPTY, into = some;
    moments_combine(&into, &empty);
    assert_memory_equal(&into, &some, sizeof some);
    moments_combine(&empty, &some);
    assert_memory_equal(&empty, &some, sizeof some);
}

TEST(last_is_the_newer_even_if_lighter)
{
    struct moments into = moments_of_sample(1, 3), newer = moments_of_sample(5, 1);
    moments_combine(&into, &newer);
    assert_double_is(into.count.hi, 4);
    assert_double_is(into.mean.hi, 2);
    assert_double_is(into.m2.hi, 12);
    assert_double_is(into.sum.hi, 8);
    assert_double_is(into.last, 5);
}

TEST(what_a_summary_lacks_stays_as_it_was)
{
    struct moments into = moments_of_sample(7, 1);
    struct moments summary = moments_of_summary(3, 100, 2, INFINITY, -INFINITY);
    assert_true(isnan(summary.last));
    moments_combine(&into, &summary);
    assert_double_is(into.sum.hi, 307);
    assert_double_is(into.min, 7);
    assert_double_is(into.max, 7);
    assert_double_is(into.last, 7);
}

TEST(a_tiny_weight_beside_a_huge_one_still_counts)
{
    struct moments into = moments_of_sample(0, 1e15), tiny = moments_of_sample(0x1p300, 0x1p-1020);
    moments_combine(&into, &tiny);
    assert_double_is(into.m2.hi, 0x1p-420);
}

TEST(finishing_a_scalar_fold_empties_it_and_keeps_the_owners_data)
{
    struct scalar_fold fold = {.owner_data = 42};
    struct moments into = MOMENTS_EMPTY;
    scalar_fold_start(&fold, 1, 5);
    scalar_fold_step(&fold, 3, FOLD_MAX_OFFSET_US);
    scalar_fold_finish(&fold, 1000, &into);
    scalar_fold_finish(&fold, 0, &into);
    assert_double_is(into.count.hi, 2);
    assert_double_is(into.last_us, 1000 + FOLD_MAX_OFFSET_US);
    assert_int_equal(fold.owner_data, 42);
}

TEST(a_weighted_sample_is_one_observation)
{
    struct moments run = moments_of_summary(4, 1, 0, 1, 1), light = moments_of_sample(1, 0.5);
    assert_double_is(moments_design_effect(&run), 1);
    assert_double_is(moments_design_effect(&light), 1);
    moments_weigh(&run, 10);
    assert_double_is(moments_design_effect(&run), 10);
    struct moments heavy = moments_of_sample(1, 60);
    moments_combine(&run, &heavy);
    assert_double_is(moments_design_effect(&run), (4 * 10 * 10 + 60 * 60) / 100.0);
}

TEST(last_is_the_later_sample_in_either_order_of_merging)
{
    struct moments early = moments_of_sample(1, 1), late = moments_of_sample(2, 1);
    struct moments summary = moments_of_summary(3, 9, 0, 9, 9);
    early.last_us = -20;
    late.last_us = -19;
    const struct moments *orders[][3] = {
        {&early, &late, &summary}, {&late, &summary, &early}, {&summary, &late, &early}};
    for (size_t i = 0; i < 3; i++) {
        struct moments into = MOMENTS_EMPTY;
        for (size_t at = 0; at < 3; at++)
            moments_combine(&into, orders[i][at]);
        assert_double_is(into.last, 2);
        assert_double_is(into.last_us, -19);
    }
}

TEST(folds_are_chosen_by_name)
{
    assert_string_equal(fold_choose("portable")->name, "portable");
    assert_null(fold_choose("sse"));
    const char *fastest_first[] = {"avx512", "avx2", "neon", "portable"};
    size_t i = 0;
    while (!fold_choose(fastest_first[i]))
        i++;
    assert_ptr_equal(fold_choose("auto"), fold_choose(fastest_first[i]));
}

static bool slightly_wrong(const double *values, size_t count, struct moments *into)
{
    bool accepted = fold_choose("portable")->f64(values, count, into);
    into->m2.hi *= 1 + 1e-12;
    return accepted;
}

static bool never_refuses(const float *values, size_t count, struct moments *into)
{
    fold_choose("portable")->f32(values, count, into);
    return true;
}

TEST(the_self_check_catches_a_faulty_fold)
{
    struct fold fold = *fold_choose("auto");
    assert_true(fold_self_check(&fold));
    fold.f64 = slightly_wrong;
    assert_false(fold_self_check(&fold));
    fold = *fold_choose("auto");
    fold.f32 = never_refuses;
    assert_false(fold_self_check(&fold));
}

TEST(a_histogram_has_an_exact_sum_and_no_m2)
{
    struct moments moments = moments_of_histogram(49, 1, (struct extremes){0, 0.5, true, false});
    assert_true(moments.sum.hi == 1 && moments.sum.lo == 0 && moments.mean.hi == 1.0 / 49);
    assert_false(moments_know_m2(&moments));
    assert_true(isnan(moments_min(&moments)) && moments_max(&moments) == 0.5);
}

/* The extremes are few, so that they often tie. */
TEST(any_order_gives_the_same_unknown_m2_and_the_same_bounds)
{
    for (uint64_t round = 0; round < 2000; round++) {
        uint64_t seed = round;
        struct moments parts[6];
        uint32_t count = 1 + random_below(&seed, sizeof parts / sizeof *parts);
        double min = INFINITY, max = -INFINITY, exact_min = INFINITY, exact_max = -INFINITY;
        for (uint32_t i = 0; i < count; i++) {
            bool is_histogram = i == 0 || random_below(&seed, 3);
            struct extremes of = {-1.0 * random_below(&seed, 3), random_below(&seed, 3),
                                  is_histogram && random_below(&seed, 2),
                                  is_histogram && random_below(&seed, 2)};
            parts[i] = is_histogram ? moments_of_histogram(2 + i, 0, of)
                                    : moments_of_summary(3, 0, 1, of.min, of.max);
            min = fmin(min, of.min), max = fmax(max, of.max);
            exact_min = of.min_is_bound ? exact_min : fmin(exact_min, of.min);
            exact_max = of.max_is_bound ? exact_max : fmax(exact_max, of.max);
        }
        for (; count > 1; count--) {
            uint32_t from = random_below(&seed, count);
            struct moments taken = parts[from];
            parts[from] = parts[count - 1];
            moments_combine(&parts[random_below(&seed, count - 1)], &taken);
        }
        uint64_t bits;
        memcpy(&bits, &parts->m2.hi, sizeof bits);
        assert_int_equal(bits, 0x7ff8000000000000);
        assert_true(parts->min == min && parts->max == max);
        assert_true(exact_min == min ? moments_min(parts) == min : isnan(moments_min(parts)));
        assert_true(exact_max == max ? moments_max(parts) == max : isnan(moments_max(parts)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_histogram_has_an_exact_sum_and_no_m2),
        cmocka_unit_test(any_order_gives_the_same_unknown_m2_and_the_same_bounds),
        cmocka_unit_test(an_empty_side_changes_no_bit),
        cmocka_unit_test(last_is_the_newer_even_if_lighter),
        cmocka_unit_test(what_a_summary_lacks_stays_as_it_was),
        cmocka_unit_test(a_tiny_weight_beside_a_huge_one_still_counts),
        cmocka_unit_test(finishing_a_scalar_fold_empties_it_and_keeps_the_owners_data),
        cmocka_unit_test(a_weighted_sample_is_one_observation),
        cmocka_unit_test(last_is_the_later_sample_in_either_order_of_merging),
        cmocka_unit_test(folds_are_chosen_by_name),
        cmocka_unit_test(the_self_check_catches_a_faulty_fold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "proto/spread.h"
#include "tests/unit/unit.h"

TEST(the_sample_forms_divide_by_one_less)
{
    struct spread spread = spread_of(9, 72);
    assert_double_is(spread.variance, 8);
    assert_double_is(spread.stddev, sqrt(8));
    assert_double_is(spread.sample_variance, 9);
    assert_double_is(spread.sample_stddev, 3);
}

TEST(a_count_need_not_be_whole)
{
    assert_double_is(spread_of(0.5, 2).variance, 4);
    assert_double_is(spread_of(1.5, 2).sample_variance, 4);
}

TEST(too_small_a_count_leaves_a_figure_undefined)
{
    assert_true(isnan(spread_of(0, 0).variance) && isnan(spread_of(0, 0).stddev));
    assert_double_is(spread_of(1, 0).stddev, 0);
    const double counts[] = {0, 0.5, 1};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        struct spread spread = spread_of(counts[i], 2);
        assert_true(isnan(spread.sample_variance) && isnan(spread.sample_stddev));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_sample_forms_divide_by_one_less),
        cmocka_unit_test(a_count_need_not_be_whole),
        cmocka_unit_test(too_small_a_count_leaves_a_figure_undefined),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "proto/sample.h"
#include "tests/unit/unit.h"

static struct error error;

#define assert_refused(check, expected)                                                            \
    do {                                                                                           \
        assert_false(check);                                                                       \
        assert_int_equal(error.reason, REASON(expected));                                          \
    } while (0)

TEST(values_end_at_the_limit)
{
    assert_true(value_check(1e100, &error) && value_check(-1e100, &error));
    assert_refused(value_check(nextafter(-1e100, -INFINITY), &error), VALUE_TOO_LARGE);
    assert_refused(value_check(INFINITY, &error), NOT_FINITE);
    assert_refused(value_check(NAN, &error), NOT_FINITE);
    assert_contains(error.text, "NaN");
}

TEST(weights_are_above_zero)
{
    assert_true(weight_check(1e15, &error) && weight_check(1e-9, &error));
    const double weights[] = {0, -1, NAN, 1e15 + 1};
    for (size_t i = 0; i < sizeof weights / sizeof *weights; i++)
        assert_refused(weight_check(weights[i], &error), BAD_WEIGHT);
}

static bool check(double count, double mean, double m2, double min, double max)
{
    Welford__Summary summary = WELFORD__SUMMARY__INIT;
    summary.count = count;
    summary.mean = mean;
    summary.m2 = m2;
    summary.has_min_case = WELFORD__SUMMARY__HAS_MIN_MIN;
    summary.min = min;
    summary.has_max_case = WELFORD__SUMMARY__HAS_MAX_MAX;
    summary.max = max;
    return summary_check(&summary, &error);
}

TEST(each_field_of_a_summary_is_checked)
{
    assert_true(check(2, 1, 2e200, 1, 1));
    assert_refused(check(0, 1, 0, 1, 1), BAD_SUMMARY);
    assert_refused(check(2, NAN, 0, 1, 1), NOT_FINITE);
    assert_contains(error.text, "mean");
    assert_refused(check(2, 1, -1, 1, 1), BAD_SUMMARY);
    assert_refused(check(2, 1, NAN, 1, 1), BAD_SUMMARY);
    assert_refused(check(2, 1, 3e200, 1, 1), BAD_SUMMARY);
    assert_refused(check(2, 1, 0, -1e101, 1), VALUE_TOO_LARGE);
    assert_refused(check(2, 1, 0, 1, INFINITY), NOT_FINITE);
    assert_refused(check(2, 1, 0, 2, 1), BAD_SUMMARY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_end_at_the_limit),
        cmocka_unit_test(weights_are_above_zero),
        cmocka_unit_test(each_field_of_a_summary_is_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

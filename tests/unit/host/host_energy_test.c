#include "daemon/host/parser/energy.h"

#include "tests/unit/unit.h"

#define RANGE_UJ UINT64_C(65532610987) /* AMD's */

TEST(power_goes_on_through_a_wrap)
{
    assert_double_is(energy_watts(5000000, 1505000000, RANGE_UJ, 10), 150);
    assert_double_is(energy_watts(RANGE_UJ - 500000000, 1000000000, RANGE_UJ, 10), 150);
}

TEST(power_is_unknown_after_a_reset_or_a_long_pause)
{
    assert_true(isnan(energy_watts(RANGE_UJ / 2, 1000, RANGE_UJ, 10)));
    assert_true(isnan(energy_watts(5000000, 1505000000, RANGE_UJ, 600)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(power_goes_on_through_a_wrap),
        cmocka_unit_test(power_is_unknown_after_a_reset_or_a_long_pause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

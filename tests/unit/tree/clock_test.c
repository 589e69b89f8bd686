#include "daemon/tree/clock.h"
#include "tests/unit/unit.h"

#define OFFSET_US 5000000 /* the true one */
#define WALL_US INT64_C(1800000000000000)

struct trip {
    int64_t sent_us, up_us, down_us; /* by the node's monotonic clock */
    int64_t skew_us;                 /* of the node's wall clock */
    int64_t drift_us;                /* that the true offset has gained */
};

static int64_t error_after(struct clock_estimate *estimate, struct trip trip)
{
    int64_t offset_us = OFFSET_US + trip.drift_us;
    int64_t arrived_us = trip.sent_us + trip.up_us + trip.down_us;
    Piece__Epoch epoch = PIECE__EPOCH__INIT;
    epoch.clock_us = trip.sent_us + trip.up_us + offset_us;
    epoch.unix_us = WALL_US + epoch.clock_us;
    struct instant arrived = {arrived_us, WALL_US + arrived_us + offset_us + trip.skew_us};
    return clock_estimate_update(estimate, &epoch, trip.sent_us, arrived) - offset_us;
}

TEST(wall_clocks_that_agree_give_the_exact_offset_however_slow_the_round)
{
    struct clock_estimate estimate = {0};
    assert_int_equal(error_after(&estimate, (struct trip){0, 3000000, .down_us = 900000}), 0);
    assert_int_equal(error_after(&estimate, (struct trip){5000000, 0, .down_us = 0}), 0);
}

TEST(a_wrong_wall_clock_gives_way_to_the_quickest_broadcast)
{
    for (int64_t skew_us = -60000000; skew_us <= 60000000; skew_us += 120000000) {
        struct clock_estimate estimate = {0};
        assert_int_equal(error_after(&estimate, (struct trip){0, 100, 20000, .skew_us = skew_us}),
                         -20000);
        assert_int_equal(
            error_after(&estimate, (struct trip){1000000, 100, 300, .skew_us = skew_us}), -300);
        /* A slow round costs only what the clocks may have drifted since. */
        int64_t error_us =
            error_after(&estimate, (struct trip){2000000, 100, 500000, .skew_us = skew_us});
        assert_in_range(-error_us, 300, 700);
    }
}

TEST(a_clock_that_jumped_is_found_again_in_one_round)
{
    for (int64_t jump_us = -7000000; jump_us <= 7000000; jump_us += 14000000) {
        struct clock_estimate estimate = {0};
        error_after(&estimate, (struct trip){0, 100, 100, .skew_us = 60000000});
        assert_int_equal(
            error_after(&estimate, (struct trip){1000000, 100, 400, 60000000, jump_us}), -400);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wall_clocks_that_agree_give_the_exact_offset_however_slow_the_round),
        cmocka_unit_test(a_wrong_wall_clock_gives_way_to_the_quickest_broadcast),
        cmocka_unit_test(a_clock_that_jumped_is_found_again_in_one_round),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "daemon/intake/repeats.h"
#include "tests/unit/unit.h"

static bool is_repeat(struct repeats *repeats, uint64_t number, uint32_t delivery, int64_t now_ms)
{
    uint64_t seconds = number / 1000 + number % 7; /* they rise, but not in order */
    double time = (double)seconds;
    uint64_t hash = random_next(&number);
    int32_t before;
    struct repeat_notes notes = {0};
    repeats_count(repeats, (struct dated_hashes){&hash, 1, time, time, 0}, delivery, now_ms,
                  &before, &notes);
    vec_free(&notes);
    return before != NOT_COUNTED;
}

TEST(equal_points_are_a_retry_only_in_another_delivery)
{
    struct repeats repeats = {0};
    assert_false(is_repeat(&repeats, 7, 1, 0));
    assert_false(is_repeat(&repeats, 7, 1, 0));
    assert_true(is_repeat(&repeats, 7, 2, 0));
    assert_true(is_repeat(&repeats, 7, 2, 0));
    assert_false(is_repeat(&repeats, 8, 2, 0));
    repeats_free(&repeats);
}

TEST(a_point_is_remembered_for_the_stated_number_of_others_in_bounded_memory)
{
    struct repeats repeats = {0};
    const uint64_t step = 50000, near = REPEATS_POINTS - REPEATS_POINTS / step - 1;
    for (uint64_t number = 0; number < 4 * (uint64_t)REPEATS_POINTS; number++) {
        assert_false(is_repeat(&repeats, number, 1, 0));
        if (number >= near && number % step == 0)
            assert_true(is_repeat(&repeats, number - near, 2, 0));
    }
    assert_int_equal(repeats.newer.group_count + repeats.older.group_count, 1 << 16);
    repeats_free(&repeats);
}

TEST(a_point_is_remembered_for_the_stated_time_and_then_takes_no_memory)
{
    const int64_t minute = 60000;
    struct repeats repeats = {0};
    for (int64_t now = 0; now < 100; now++) {
        repeats_expire(&repeats, now * minute);
        if (now < 50)
            assert_false(is_repeat(&repeats, (uint64_t)now, 1, now * minute));
        int64_t then = now - REPEATS_MS / minute;
        if (then >= 0 && then < 50)
            assert_true(is_repeat(&repeats, (uint64_t)then, 2, now * minute));
    }
    assert_null(repeats.newer.groups);
    assert_null(repeats.older.groups);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_points_are_a_retry_only_in_another_delivery),
        cmocka_unit_test(a_point_is_remembered_for_the_stated_number_of_others_in_bounded_memory),
        cmocka_unit_test(a_point_is_remembered_for_the_stated_time_and_then_takes_no_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

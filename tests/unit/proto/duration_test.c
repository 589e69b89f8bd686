#include "proto/duration.h"
#include "tests/unit/unit.h"

TEST(durations_are_read_and_printed)
{
    const struct {
        const char *text;
        int64_t ms;
        const char *printed;
    } cases[] = {
        {"0", 0, "0s"},
        {"50ms", 50, "50ms"},
        {"1.5s", 1500, "1500ms"},
        {"60s", 60000, "1m"},
        {"5 min", 300000, "5m"},
        {"1h30m", 5400000, "90m"},
        {"1h 1s", 3601000, "3601s"},
        {"0.001s", 1, "1ms"},
        {"3650d", 315360000000, "3650d"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        int64_t ms = -1;
        struct error error;
        assert_true(duration_parse(text_of(cases[i].text), &ms, &error));
        assert_int_equal(ms, cases[i].ms);
        assert_string_equal(duration_format(ms, (char[DURATION_TEXT_SIZE]){0}), cases[i].printed);
    }
}

TEST(bad_durations_name_their_fault)
{
    const char *const cases[][2] = {
        {"", "unit"},       {"5", "unit"},    {"s", "unit"},       {"-1s", "unit"},
        {"1h30", "unit"},   {"1,5s", "unit"}, {"nans", "unit"},    {"5M", "unit"},
        {"3651d", "3650d"}, {"0.1ms", "1ms"}, {"1e999s", "3650d"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        int64_t ms;
        struct error error;
        assert_false(duration_parse(text_of(cases[i][0]), &ms, &error));
        assert_contains(error.text, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_read_and_printed),
        cmocka_unit_test(bad_durations_name_their_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <math.h>
#include <stdlib.h>

#include "proto/number.h"
#include "tests/unit/unit.h"

static double parsed(const char *text)
{
    double value = 0;
    assert_true(number_parse(text, strlen(text), &value));
    return value;
}

TEST(numbers_are_read_as_people_write_them)
{
    assert_double_is(parsed("+5"), 5);
    assert_double_is(parsed("-.5"), -0.5);
    assert_double_is(parsed("5."), 5);
    assert_double_is(parsed("+1.5E+003"), 1500);
    assert_double_is(parsed("9007199254740993"), 0x1p53);
    assert_double_is(parsed("1e-999"), 0);
    assert_double_is(parsed("-1e999"), -INFINITY);
    assert_true(isnan(parsed("NaN")));
}

TEST(a_number_must_be_the_whole_text)
{
    const char *const texts[] = {"", "+", "-", ".", "+-1", "++1", "1e", "1,5", " 1", "1 ", "0x10"};
    double value;
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        assert_false(number_parse(texts[i], strlen(texts[i]), &value));
    assert_true(number_parse("1234", 2, &value));
    assert_double_is(value, 12);
}

TEST(numbers_print_in_their_shortest_form)
{
    char out[NUMBER_TEXT_SIZE];
    assert_string_equal(number_format(0.1, out), "0.1");
    assert_string_equal(number_format(-2, out), "-2");
    assert_string_equal(number_format(1e15, out), "1000000000000000");
    assert_string_equal(number_format(1e100, out), "1e+100");
    assert_string_equal(number_format(5e-324, out), "5e-324");
}

TEST(every_double_reads_back)
{
    uint64_t seed = 1;
    for (int i = 0; i < 100000; i++) {
        uint64_t bits = random_next(&seed);
        double value;
        char out[NUMBER_TEXT_SIZE];
        memcpy(&value, &bits, sizeof value);
        if (isnan(value))
            continue;
        assert_double_is(strtod(number_format(value, out), NULL), value);
        assert_double_is(parsed(out), value);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_read_as_people_write_them),
        cmocka_unit_test(a_number_must_be_the_whole_text),
        cmocka_unit_test(numbers_print_in_their_shortest_form),
        cmocka_unit_test(every_double_reads_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

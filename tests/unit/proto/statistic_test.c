#include <math.h>

#include "proto/statistic.h"
#include "tests/unit/unit.h"

static struct error error;

TEST(each_name_reads_back)
{
    static const char *const names[] = {"count", "m2",    "last_sum", "distinct",
                                        "p0",    "p99.9", "p100"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        struct statistic statistic;
        assert_true(statistic_parse(text_of(names[i]), &statistic, &error));
        assert_string_equal(statistic_name(statistic, (char[STATISTIC_NAME_SIZE]){0}), names[i]);
    }
}

TEST(quantiles_rise_and_are_each_there_once_in_either_spelling)
{
    static const char *const texts[] = {"p99.9", "1", "0.999", "-0", "p50", ".5", "1e-3", "p0"};
    struct quantiles quantiles = {0};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        assert_true(quantiles_add_text(&quantiles, text_of(texts[i]), &error));
    static const double expected[] = {0, 0.001, 0.5, 0.999, 1};
    assert_int_equal(quantiles.count, 5);
    assert_memory_equal(quantiles.items, expected, sizeof expected);
}

TEST(a_bad_quantile_is_told_how_to_write_it)
{
    static const char *const cases[][2] = {
        {"99", "write p99 or 0.99"}, {"99.9", "write p99.9 or 0.999"},
        {"101", "not a quantile"},   {"-0.5", "not a quantile"},
        {"nan", "not a quantile"},   {"p100.1", "from p0 to p100"},
        {"p", "not a quantile"},     {"", "not a quantile"},
        {"99%", "such as p99.9"},    {"p1e1", "not a quantile"},
    };
    struct quantiles quantiles = {0};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_false(quantiles_add_text(&quantiles, text_of(cases[i][0]), &error));
        assert_contains(error.text, cases[i][1]);
    }
    for (int i = 0; i < QUANTILES_MAX; i++)
        assert_true(quantiles_add(&quantiles, i / 100.0, &error));
    assert_true(quantiles_add(&quantiles, 0.01, &error));
    assert_false(quantiles_add(&quantiles, 0.9, &error));
    assert_contains(error.text, "limit of 32");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_name_reads_back),
        cmocka_unit_test(quantiles_rise_and_are_each_there_once_in_either_spelling),
        cmocka_unit_test(a_bad_quantile_is_told_how_to_write_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

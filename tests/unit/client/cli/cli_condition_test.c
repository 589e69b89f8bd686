#include <math.h>
#include <stdio.h>

#include "client/cli/condition.h"
#include "tests/unit/unit.h"

static const Welford__Statistics series = {
    .count = 5, .sum = 10, .mean = 2, .m2 = 80, .min = -1, .max = 9, .last = NAN};

static bool holds(const char *text)
{
    struct condition condition;
    struct error error;
    if (!condition_parse(text, &condition, &error))
        fail_msg("%s: %s", text, error.text);
    return !condition_unmet(&condition, &series);
}

TEST(each_sign_holds_on_its_own_sides)
{
    static const char *const signs[][2] = {{"<", "001"},  {"<=", "011"}, {">", "100"},
                                           {">=", "110"}, {"==", "010"}, {"!=", "101"}};
    for (size_t i = 0; i < sizeof signs / sizeof *signs; i++) {
        for (int bound = 1; bound <= 3; bound++) {
            char text[32];
            snprintf(text, sizeof text, "mean%s%d", signs[i][0], bound);
            assert_int_equal(holds(text), signs[i][1][bound - 1] == '1');
            snprintf(text, sizeof text, "last %s %d", signs[i][0], bound);
            assert_false(holds(text));
        }
    }
}

TEST(every_clause_must_hold)
{
    assert_true(
        holds(" count = 5 and sum==1e1 AND Variance == 16 and stddev == +4 and m2 == 80 and "
              "sample_variance == 20 and sample_stddev > 4.47 and min==-1 and max == 9\n"));
    assert_false(holds("count == 5 and max < 9"));
}

TEST(a_query_asks_only_for_the_sketches_that_the_condition_needs)
{
    struct condition condition;
    struct quantiles quantiles;
    struct error error;
    Welford__Query query = WELFORD__QUERY__INIT;
    assert_true(condition_parse("count > 1 and rate > 2 and last_sum < 3", &condition, &error));
    condition_prepare_query(&condition, &quantiles, &query);
    assert_true(query.skip_sketches);

    assert_true(condition_parse("distinct > 1 and count > 1", &condition, &error));
    condition_prepare_query(&condition, &quantiles, &query);
    assert_false(query.skip_sketches);

    assert_true(condition_parse("P99.9<2 and p50 > 0 and p99.9 > 1", &condition, &error));
    condition_prepare_query(&condition, &quantiles, &query);
    assert_false(query.skip_sketches);
    assert_int_equal(query.n_quantiles, 2);
    Welford__Figures figures = {.n_quantiles = 2,
                                .quantiles = query.quantiles,
                                .n_values = 2,
                                .values = (double[]){1, 1.5},
                                .quantiles_covered = 1};
    assert_null(condition_unmet(&condition, &(Welford__Statistics){.figures = &figures}));
    figures.values[1] = 2;
    assert_ptr_equal(condition_unmet(&condition, &(Welford__Statistics){.figures = &figures}),
                     &condition.clauses[0]);
    assert_non_null(condition_unmet(&condition, &series));
}

TEST(a_mistake_is_named)
{
    static const char *const cases[][2] = {
        {"", "ends where it needs a statistic"},
        {"median < 1", "\"median\" is not one of count, sum,"},
        {"p101 < 1", "a percentile such as p50"},
        {"mean =< 1", "\"=<\""},
        {"mean < 0,5", "\"0,5\" stands where it needs a number"},
        {"mean < nan", "needs a number"},
        {"mean < 1 or max < 2", "\"or\""},
        {"mean < 1 and", "ends where it needs a statistic"},
    };
    struct condition condition;
    struct error error;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_false(condition_parse(cases[i][0], &condition, &error));
        assert_contains(error.text, cases[i][1]);
    }
    char text[512], *end = stpcpy(text, "max > 1");
    for (int i = 0; i < CONDITION_MAX_CLAUSES; i++) {
        assert_true(holds(text));
        end = stpcpy(end, " and max > 1");
    }
    assert_false(condition_parse(text, &condition, &error));
    assert_contains(error.text, "limit of 16");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_sign_holds_on_its_own_sides),
        cmocka_unit_test(every_clause_must_hold),
        cmocka_unit_test(a_query_asks_only_for_the_sketches_that_the_condition_needs),
        cmocka_unit_test(a_mistake_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Quantiles, rates and a comparison's statistic, from today's node and from one of 0.1.0. */
#include <math.h>
#include <pthread.h>

#include "proto/text.h"
#include "tests/unit/client/lib/lib_mock.h"

static struct mock node;
static welford *handle;
static struct welford_query query;
static welford_answer *answer;

/* What the node answers. At first it is that of a 0.1.0 node. */
static Welford__Statistics statistics;
static Welford__Comparison comparison;

static int start(void **state __attribute__((unused)))
{
    node = mock_listen();
    assert_ok(welford_open(node.address, &handle));
    query = (struct welford_query)WELFORD_QUERY_INIT;
    answer = NULL;
    welford__comparison__init(&comparison);
    welford__statistics__init(&statistics);
    statistics.name = text_to_bytes(text_of("x"));
    statistics.count = 4;
    statistics.mean = 2.5;
    return 0;
}

static int stop(void **state __attribute__((unused)))
{
    welford_answer_free(answer);
    welford_close(handle, 0);
    mock_stop(&node);
    return 0;
}

static void *serve(void *context __attribute__((unused)))
{
    if (node.peer < 0) {
        mock_accept(&node);
        mock_welcome(&node, 5, false, 0);
    }
    Welford__Coverage coverage = WELFORD__COVERAGE__INIT;
    Welford__Answer page = WELFORD__ANSWER__INIT;
    page.coverage = &coverage;
    page.comparison = mock_hear(&node, QUERY)->query->compare ? &comparison : NULL;
    page.n_series = 1;
    page.series = &(Welford__Statistics *){&statistics};
    MOCK_SAY(&node, ANSWER, answer, &page);
    return NULL;
}

static welford_status ask_node(void)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, serve, NULL), 0);
    welford_answer_free(answer);
    welford_status status = welford_ask(handle, &query, 10000, &answer);
    pthread_join(thread, NULL);
    return status;
}

static void compare_by(const char *stat)
{
    static const char *const by[] = {"node", NULL};
    query.compare = WELFORD_COMPARE_BOTH;
    query.by = by;
    query.stat = stat;
}

static bool asked_for_stat(const char *stat)
{
    return text_equal(text_of_bytes(node.last_request->query->compare->stat), text_of(stat));
}

TEST(an_answer_has_the_figures_that_were_asked_for)
{
    double quantiles[] = {0.25, 0.999};
    Welford__Histogram histogram = WELFORD__HISTOGRAM__INIT;
    histogram.n_lows = histogram.n_highs = histogram.n_counts = 2;
    histogram.lows = (double[]){1, 3.9};
    histogram.highs = (double[]){1.1, 4};
    histogram.counts = (double[]){2, 1};
    Welford__Figures figures = WELFORD__FIGURES__INIT;
    figures.rate = 5;
    figures.count_rate = 2;
    figures.last_sum = 100;
    figures.distinct = 7;
    figures.n_quantiles = figures.n_values = 2;
    figures.quantiles = quantiles;
    figures.values = (double[]){1, 4};
    figures.quantiles_covered = 0.75;
    figures.quantiles_error = 0.045;
    figures.histogram = &histogram;
    statistics.figures = &figures;
    query.quantiles = quantiles;
    query.quantile_count = 2;
    query.histogram = true;

    assert_ok(ask_node());
    const Welford__Query *asked = node.last_request->query;
    assert_true(asked->histogram && asked->n_quantiles == 2);
    assert_memory_equal(asked->quantiles, quantiles, sizeof quantiles);
    const struct welford_statistics *got = welford_answer_at(answer, 0);
    assert_string_equal(got->name, "x");
    assert_null(got->tags[0]);
    assert_true(got->rate == 5 && got->count_rate == 2 && got->last_sum == 100);
    assert_true(got->distinct == 7 && got->quantiles_covered == 0.75 && isnan(got->value));
    assert_true(got->quantiles_error == 0.045);
    assert_int_equal(got->quantile_count, 2);
    assert_double_is(welford_quantile_of(got, 0.25), 1);
    assert_double_is(welford_quantile_of(got, 0.999), 4);
    assert_true(isnan(welford_quantile_of(got, 0.5)) && isnan(welford_quantile_of(NULL, 0.5)));
    const struct welford_histogram_bucket buckets[] = {{1, 1.1, 2}, {3.9, 4, 1}};
    assert_int_equal(got->histogram_size, 2);
    assert_memory_equal(got->histogram, buckets, sizeof buckets);

    figures.n_values = histogram.n_highs = 1;
    assert_ok(ask_node());
    got = welford_answer_at(answer, 0);
    assert_true(!got->quantiles && !got->histogram && isnan(got->quantiles_covered));
    assert_true(isnan(got->quantiles_error));
}

TEST(a_comparison_names_its_statistic_and_gives_each_value)
{
    comparison.stat = "p99";
    comparison.unknown_groups = 3;
    statistics.value = 9;
    compare_by("p99");
    assert_ok(ask_node());
    assert_true(asked_for_stat("p99"));
    assert_string_equal(welford_answer_comparison(answer)->stat, "p99");
    assert_int_equal(welford_answer_comparison(answer)->unknown_groups, 3);
    assert_double_is(welford_answer_at(answer, 0)->value, 9);
}

TEST(a_node_of_0_1_0_gives_no_figures_and_compares_only_means)
{
    compare_by("p99");
    assert_int_equal(ask_node(), WELFORD_REFUSED);
    assert_null(answer);
    assert_contains(welford_error(handle), "compares only means: upgrade it to compare \"p99\"");

    const char *const means[] = {NULL, "", "mean"};
    for (size_t i = 0; i < 3; i++) {
        compare_by(means[i]);
        assert_ok(ask_node());
        assert_string_equal(welford_answer_comparison(answer)->stat, "mean");
        const struct welford_statistics *got = welford_answer_at(answer, 0);
        assert_double_is(got->value, 2.5);
        assert_true(isnan(got->rate) && isnan(got->count_rate) && isnan(got->last_sum));
        assert_true(isnan(got->distinct) && isnan(got->quantiles_covered));
        assert_true(!got->quantiles && !got->quantile_count && !got->histogram);
    }
}

TEST(a_program_whose_header_has_no_stat_compares_means)
{
    compare_by(NULL);
    assert_ok(ask_node());
    assert_true(asked_for_stat(""));

    query.stat = "bytes past the end";
    query.histogram = true;
    query.size = offsetof(struct welford_query, min_effect);
    assert_ok(ask_node());
    assert_true(asked_for_stat("mean"));
    assert_false(node.last_request->query->histogram);
}

static void assert_invalid(const char *words)
{
    assert_int_equal(welford_ask(handle, &query, 0, &answer), WELFORD_INVALID);
    assert_contains(welford_error(handle), words);
}

TEST(bad_options_name_their_cause)
{
    double quantiles[33] = {0, 1, 99, NAN};
    query.quantile_count = 3;
    assert_invalid("`quantiles` is NULL");
    query.quantiles = quantiles;
    assert_invalid("from 0 to 1, such as 0.99, not 99");
    quantiles[2] = -0.1;
    assert_invalid("not -0.1");
    quantiles[2] = 0.5;
    query.quantile_count = 4;
    assert_invalid("not nan");
    query.quantile_count = 33;
    assert_invalid("the limit is 32");
    query.quantile_count = 0;
    query.stat = "p99";
    assert_invalid("need `compare`");
}

int main(void)
{
#define CASE(name) cmocka_unit_test_setup_teardown(name, start, stop)
    const struct CMUnitTest tests[] = {
        CASE(an_answer_has_the_figures_that_were_asked_for),
        CASE(a_comparison_names_its_statistic_and_gives_each_value),
        CASE(a_node_of_0_1_0_gives_no_figures_and_compares_only_means),
        CASE(a_program_whose_header_has_no_stat_compares_means),
        CASE(bad_options_name_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

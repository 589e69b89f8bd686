#include <math.h>

#include <jansson.h>

#include "proto/json.h"
#include "tests/unit/unit.h"

static struct {
    char text[1 << 20];
    size_t size, calls, most_calls;
} written;
static struct json_writer json;

static bool collect(const char *data, size_t size, void *context __attribute__((unused)))
{
    assert_true(written.size + size < sizeof written.text);
    memcpy(written.text + written.size, data, size);
    written.size += size;
    written.text[written.size] = '\0';
    return ++written.calls < written.most_calls;
}

static void start(void)
{
    written.size = written.calls = 0;
    written.most_calls = SIZE_MAX;
    json_start(&json, collect, NULL);
}

static void finish_as_valid_json(void)
{
    assert_true(json_finish(&json));
    json_error_t error;
    json_t *root = json_loads(written.text, JSON_REJECT_DUPLICATES, &error);
    if (!root)
        fail_msg("%s in %s", error.text, written.text);
    json_decref(root);
}

static Welford__Statistics statistics(const char *name, double count, double m2)
{
    Welford__Statistics series = WELFORD__STATISTICS__INIT;
    series.name = text_to_bytes(text_of(name));
    series.count = count;
    series.m2 = m2;
    series.min = series.max = series.last = NAN;
    return series;
}

/* Only the page's coverage, comparison and `more` are read. */
#define PUT_PAGE(series, ...) put_page_of(series, (Welford__Answer){__VA_ARGS__})

static void put_page_of(Welford__Statistics *series, Welford__Answer page)
{
    page.n_series = 1;
    page.series = &series;
    json_put_page(&json, &page);
}

TEST(an_answer_has_the_documented_form)
{
    Welford__Coverage coverage = WELFORD__COVERAGE__INIT;
    coverage.epoch = 412;
    coverage.age_seconds = 0.08;
    coverage.nodes_reporting = 7;
    coverage.nodes_expected = 8;
    coverage.n_absent = 1;
    coverage.absent = (char *[]){"gpu-3"};
    coverage.n_late = 2;
    coverage.late = (char *[]){"gpu-4", "\"\033"};
    coverage.uncovered = 0.125;
    coverage.from_unix_ms = 1798192800000;
    coverage.to_unix_ms = coverage.from_unix_ms + 412250;
    Welford__Tag tag = WELFORD__TAG__INIT;
    tag.key = text_to_bytes(text_of("job"));
    tag.value = text_to_bytes(text_of("a"));
    Welford__Statistics series = statistics("step.seconds", 2, 2);
    series.n_tags = 1;
    series.tags = (Welford__Tag *[]){&tag};
    series.sum = 4;
    series.mean = 2;
    series.min = 1;
    series.max = series.last = 3;
    series.figures = &(Welford__Figures){.rate = 0.5,
                                         .count_rate = 0.25,
                                         .last_sum = 3,
                                         .distinct = NAN,
                                         .n_quantiles = 2,
                                         .quantiles = (double[]){0.5, 0.999},
                                         .n_values = 2,
                                         .values = (double[]){1, 3},
                                         .quantiles_covered = 1,
                                         .quantiles_error = 0.045};

    start();
    PUT_PAGE(&series, .coverage = &coverage);
    finish_as_valid_json();
    assert_string_equal(
        written.text,
        "{\"epoch\": 412, \"age_seconds\": 0.08, \"stale\": false, "
        "\"nodes\": {\"reporting\": 7, \"expected\": 8}, \"absent\": [\"gpu-3\"], "
        "\"late\": [\"gpu-4\", \"\\\"\\\\x1b\"], "
        "\"window\": {\"from\": \"2026-12-25T10:00:00.000Z\", "
        "\"to\": \"2026-12-25T10:06:52.250Z\", \"seconds\": 412.25, \"covered\": 0.875}, "
        "\"series\": [{\"name\": \"step.seconds\", \"tags\": {\"job\": \"a\"}, \"count\": 2, "
        "\"sum\": 4, \"mean\": 2, \"variance\": 1, \"stddev\": 1, \"sample_variance\": 2, "
        "\"sample_stddev\": 1.4142135623730951, \"m2\": 2, \"min\": 1, \"max\": 3, "
        "\"last\": 3, \"rate\": 0.5, \"count_rate\": 0.25, \"last_sum\": 3, \"distinct\": null, "
        "\"quantiles\": {\"0.5\": 1, \"0.999\": 3}, \"quantiles_covered\": 1, \"quantiles_error\": "
        "0.045}]}\n");
}

TEST(a_histogram_that_was_asked_for_is_a_list_or_null)
{
    Welford__Statistics series = statistics("x", 3, 1);
    start();
    json.with_histograms = true;
    PUT_PAGE(&series, .more = true);
    series.figures =
        &(Welford__Figures){.histogram = &(Welford__Histogram){.n_lows = 2,
                                                               .lows = (double[]){0, 1},
                                                               .n_highs = 2,
                                                               .highs = (double[]){0, 1.5},
                                                               .n_counts = 2,
                                                               .counts = (double[]){1, 2.5}}};
    PUT_PAGE(&series, .more = false);
    finish_as_valid_json();
    assert_contains(written.text, "\"histogram\": null}");
    assert_contains(written.text, "\"histogram\": [{\"from\": 0, \"to\": 0, \"count\": 1}, "
                                  "{\"from\": 1, \"to\": 1.5, \"count\": 2.5}]}");
}

TEST(a_comparison_names_its_statistic_and_each_groups_value)
{
    Welford__Statistics group = statistics("x", 0, 0);
    group.mean = NAN;
    group.value = 7;
    start();
    PUT_PAGE(&group, .comparison = &(Welford__Comparison){.stat = "rate", .unknown_groups = 2});
    finish_as_valid_json();
    assert_contains(written.text, "{\"stat\": \"rate\", \"groups\": 0, \"unknown_groups\": 2, ");
    assert_contains(written.text, "\"count\": 0, \"sum\": 0, \"mean\": null, \"variance\": null");
    assert_contains(written.text, "\"value\": 7, ");

    group.mean = 3;
    start();
    PUT_PAGE(&group, .comparison = &(Welford__Comparison){.stat = ""});
    finish_as_valid_json();
    assert_contains(written.text, "{\"stat\": \"mean\", ");
    assert_contains(written.text, "\"value\": 3, ");
}

TEST(undefined_figures_are_null_and_names_stay_text)
{
    Welford__Statistics series = statistics("\"é\\\033\xff", 0.5, 1);
    start();
    PUT_PAGE(&series, .more = false);
    finish_as_valid_json();
    assert_contains(written.text, "\"name\": \"\\\"é\\\\\\\\x1b\\\\xff\", \"tags\": {}");
    assert_contains(written.text, "\"sample_variance\": null, \"sample_stddev\": null");
    assert_contains(written.text, "\"min\": null, \"max\": null, \"last\": null");
    assert_contains(written.text, "\"rate\": null, \"count_rate\": null, \"last_sum\": null, "
                                  "\"distinct\": null, \"quantiles\": null, "
                                  "\"quantiles_covered\": null, \"quantiles_error\": null}");
}

TEST(pages_stream_and_stop_with_the_sink)
{
    Welford__Statistics series = statistics("x", 1, 0);
    start();
    for (int i = 0; i < 1000; i++)
        PUT_PAGE(&series, .more = true);
    assert_true(written.size > 100000);
    json_end_answer(&json);
    finish_as_valid_json();

    start();
    written.most_calls = 2;
    for (int i = 0; i < 1000; i++)
        PUT_PAGE(&series, .more = true);
    assert_false(json_finish(&json));
    assert_int_equal(written.calls, 2);
}

TEST(a_comparison_scores_every_page_and_a_window_says_what_was_asked)
{
    Welford__Coverage coverage = {
        .epoch = 1, .to_unix_ms = 2000, .window_ms = 300000, .clipped = true};
    Welford__Comparison comparison = {
        .groups = 2, .left_out = 1, .too_few = true, .median = 3, .between_ss = 4, .f = NAN};
    Welford__Bucket bucket = {
        .to_unix_ms = 1000, .count = 2, .sum = 6, .mean = 3, .m2 = 8, .max = NAN};
    bucket.figures = &(Welford__Figures){.rate = 6, .count_rate = 2};
    Welford__Statistics series = statistics("x", 1, 0);
    start();
    PUT_PAGE(&series, .coverage = &coverage, .comparison = &comparison, .more = true);
    series.score = -4.5;
    series.odd = true;
    series.n_buckets = 1;
    series.buckets = (Welford__Bucket *[]){&bucket};
    PUT_PAGE(&series, .more = false);
    json_end_answer(&json);
    finish_as_valid_json();
    assert_contains(
        written.text,
        "\"seconds\": 2, \"covered\": 1, "
        "\"requested_seconds\": 300, \"clipped\": true, \"no_keeper\": false, \"gaps\": []}, "
        "\"comparison\": {\"stat\": \"mean\", \"groups\": 2, \"unknown_groups\": 0, "
        "\"left_out\": 1, \"too_few\": true, "
        "\"median\": 3, \"scale\": 0, \"min_effect\": 0, \"odd_groups\": 0, "
        "\"slight_groups\": 0, \"apart_groups\": 0, \"populations\": 0, "
        "\"difference\": null}, "
        "\"anova\": {\"between_ss\": 4, \"within_ss\": 0, \"f\": null}");
    assert_contains(written.text,
                    "\"score\": 0, \"odd\": false, \"slight\": false, \"apart\": false}");
    assert_contains(
        written.text,
        "\"score\": -4.5, \"odd\": true, \"slight\": false, \"apart\": false, "
        "\"buckets\": [{"
        "\"from\": \"1970-01-01T00:00:00.000Z\", \"to\": \"1970-01-01T00:00:01.000Z\", "
        "\"count\": 2, \"sum\": 6, \"mean\": 3, \"stddev\": 2, \"min\": 0, \"max\": null, "
        "\"rate\": 6, \"count_rate\": 2, \"last_sum\": 0, \"distinct\": 0, "
        "\"quantiles\": null, \"quantiles_covered\": null, \"quantiles_error\": null}]}]}");
}

TEST(an_answer_from_before_any_job_covers_nothing)
{
    start();
    json_put_page(&json, &(Welford__Answer){.coverage = &(Welford__Coverage){.stale = true}});
    finish_as_valid_json();
    assert_contains(written.text, "\"covered\": 0}, \"series\": []");
}

TEST(a_status_marks_voters_and_late_nodes_and_lists_its_warnings)
{
    Welford__Node ash = {.name = "ash", .present = true, .voter = true};
    Welford__Node birch = {.name = "birch", .present = true};
    Welford__Node cedar = {.name = "cedar", .voter = true};
    Welford__Status status = WELFORD__STATUS__INIT;
    status.coverage = &(Welford__Coverage){.n_late = 1, .late = (char *[]){"birch"}};
    status.n_tree = 3;
    status.tree = (Welford__Node *[]){&ash, &birch, &cedar};
    status.n_warnings = 2;
    status.warnings = (char *[]){"a voter is lost", "\"b\""};

    start();
    json_put_status(&json, &status);
    finish_as_valid_json();
    assert_contains(written.text,
                    "\"late\": [\"birch\"], \"warnings\": [\"a voter is lost\", \"\\\"b\\\"\"]");
    assert_contains(written.text, "\"ash\", \"present\": true, \"voter\": true, \"late\": false");
    assert_contains(written.text, "\"birch\", \"present\": true, \"voter\": false, \"late\": true");
    assert_contains(written.text, "\"cedar\", \"present\": false, \"voter\": true");
}

TEST(a_status_maps_reasons_to_counts)
{
    Welford__Node root = WELFORD__NODE__INIT, away = WELFORD__NODE__INIT;
    root.name = "a";
    root.present = true;
    root.parent = -1;
    away.name = "b";
    Welford__Refusal refusal = WELFORD__REFUSAL__INIT;
    refusal.reason = REASON(NOT_FINITE);
    refusal.count = 3;
    refusal.message = "NaN";
    Welford__Store store = WELFORD__STORE__INIT;
    store.id = UINT64_MAX - 1;
    store.error = "disk full";
    Welford__Status status = WELFORD__STATUS__INIT;
    status.n_tree = 2;
    status.tree = (Welford__Node *[]){&root, &away};
    status.n_refused = 1;
    status.refused = (Welford__Refusal *[]){&refusal};
    status.store = &store;

    start();
    json_put_status(&json, &status);
    finish_as_valid_json();
    assert_contains(written.text, "\"rank\": 0, \"parent\": null");
    assert_contains(written.text,
                    "{\"name\": \"b\", \"present\": false, \"voter\": false, \"late\": false}]");
    assert_contains(written.text, "\"refused\": {\"not_finite\": 3}, "
                                  "\"refused_messages\": {\"not_finite\": \"NaN\"}");
    assert_contains(written.text,
                    "\"id\": \"fffffffffffffffe\", \"durable\": false, \"path\": null");
    assert_contains(written.text, "\"error\": \"disk full\"");
}

TEST(an_error_has_its_reason_and_message)
{
    start();
    json_put_error(&json, &(struct error){REASON(NOT_FOUND), "no \"x\""});
    finish_as_valid_json();
    assert_string_equal(
        written.text, "{\"error\": {\"reason\": \"not_found\", \"message\": \"no \\\"x\\\"\"}}\n");
}

TEST(times_before_1970_count_back)
{
    assert_string_equal(json_format_time(-1, (char[JSON_TIME_SIZE]){0}),
                        "1969-12-31T23:59:59.999Z");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_answer_has_the_documented_form),
        cmocka_unit_test(a_histogram_that_was_asked_for_is_a_list_or_null),
        cmocka_unit_test(a_comparison_names_its_statistic_and_each_groups_value),
        cmocka_unit_test(undefined_figures_are_null_and_names_stay_text),
        cmocka_unit_test(pages_stream_and_stop_with_the_sink),
        cmocka_unit_test(a_comparison_scores_every_page_and_a_window_says_what_was_asked),
        cmocka_unit_test(an_answer_from_before_any_job_covers_nothing),
        cmocka_unit_test(a_status_marks_voters_and_late_nodes_and_lists_its_warnings),
        cmocka_unit_test(a_status_maps_reasons_to_counts),
        cmocka_unit_test(an_error_has_its_reason_and_message),
        cmocka_unit_test(times_before_1970_count_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

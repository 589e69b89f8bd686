#include <math.h>
#include <stdlib.h>

#include "client/cli/sheet.h"
#include "tests/unit/unit.h"

static struct sheet sheet;
static Welford__Query query;
static char *text;
static size_t size;

static void start(int columns, int lines)
{
    free(text);
    query = (Welford__Query)WELFORD__QUERY__INIT;
    sheet_start(&sheet, open_memstream(&text, &size), &query, (struct sheet_size){columns, lines});
}

static const char *finish(void)
{
    sheet_finish(&sheet, true);
    fclose(sheet.state.out);
    return text;
}

/* Adds the samples 1 and `max`, with a sketch that covers this share of them. */
static void add(const char *name, const char *type, double max, double covered)
{
    Welford__Tag tag = {.key = text_to_bytes(text_of("metric_type")),
                        .value = text_to_bytes(text_of(type))};
    Welford__Figures figures = {.rate = 0.5,
                                .last_sum = max,
                                .distinct = 2,
                                .n_quantiles = 2,
                                .quantiles = (double[]){0.5, 0.99},
                                .n_values = covered > 0 ? 2 : 0,
                                .values = (double[]){1, max},
                                .quantiles_covered = covered};
    sheet_add(&sheet, &(Welford__Statistics){.name = text_to_bytes(text_of(name)),
                                             .n_tags = *type != '\0',
                                             .tags = (Welford__Tag *[]){&tag},
                                             .count = 2,
                                             .sum = 1 + max,
                                             .mean = (1 + max) / 2,
                                             .m2 = (max - 1) * (max - 1) / 2,
                                             .min = 1,
                                             .max = max,
                                             .last = max,
                                             .figures = &figures});
}

static size_t count_of(const char *part)
{
    size_t count = 0;
    for (const char *at = text; (at = memmem(at, size - (size_t)(at - text), part, strlen(part)));
         at++)
        count++;
    return count;
}

static void add_mixture(void)
{
    add("a", "set", 1, 0);
    add("b", "", 3, 1);
    add("c", "gauge", 3, 0);
    add("c", "gauge", 5, 0);
    add("d", "counter", 1, 0);
    add("e", "", 5, 0.25);
    add("f", "gauge", 7, 0);
}

TEST(mixed_types_get_a_table_each)
{
    start(80, 0);
    add_mixture();
    assert_string_equal(
        finish(),
        "SERIES                  COUNT  MEAN  STDDEV  VARIANCE  MIN  MAX  LAST  P50  P99\n"
        "b                           2     2       1         1    1    3     3    1    3\n"
        "e                           2     3       2         4    1    5     5   1*   5*\n"
        "\n"
        "SERIES                  COUNT  SUM  RATE\n"
        "d{metric_type=counter}      2    2   0.5\n"
        "\n"
        "SERIES                  COUNT  LAST  LAST_SUM  MEAN  STDDEV  MIN  MAX\n"
        "c{metric_type=gauge}        2     3         3     2       1    1    3\n"
        "c{metric_type=gauge}        2     5         5     3       2    1    5\n"
        "c, all 2                                    8\n"
        "f{metric_type=gauge}        2     7         7     4       3    1    7\n"
        "\n"
        "SERIES                  COUNT  DISTINCT\n"
        "a{metric_type=set}          2         2\n"
        "\n"
        "RATE is the sum per second.\n"
        "* Of only part of the samples, down to 25%. The rest are in no sketch.\n");
}

TEST(a_live_view_fits_any_height_and_counts_what_it_drops)
{
    for (int lines = 3; lines < 22; lines++) {
        start(50, lines);
        add_mixture();
        finish();
        assert_true(count_of("\n") <= (size_t)lines);
        assert_int_equal(sheet.state.shown_count + sheet.state.hidden_count, 7);
        assert_int_equal(count_of("more series"), sheet.state.hidden_count > 0);
        /* A total is of all of a gauge's series, or is left out. */
        assert_true(count_of("c, all") == 0 || sheet.state.shown_count >= 4);
    }
    assert_int_equal(sheet.state.hidden_count, 0);
    assert_contains(text, "SERIES  COUNT  MEAN  P50  P99  STDDEV  LAST  MIN\n");
}

TEST(a_long_listing_repeats_titles_only_after_another_table)
{
    start(80, 0);
    for (int i = 0; i < 100000; i++)
        add("series", "", 3, 1);
    finish();
    assert_int_equal(count_of("SERIES"), 1);
    assert_int_equal(count_of("\nseries"), 100000);

    start(80, 0);
    for (int i = 0; i < 100000; i++)
        add("series", i % 2 ? "set" : "", 3, i % 2 ? 0 : 1);
    finish();
    assert_int_equal(count_of("\nseries"), 100000);
    bool is_under_sets = false;
    for (char *line = strtok(text, "\n"); line; line = strtok(NULL, "\n")) {
        if (*line == 'S')
            is_under_sets = strstr(line, "DISTINCT");
        else
            assert_int_equal(strstr(line, "=set") != NULL, is_under_sets);
    }
}

TEST(a_quantile_is_not_rounded_past_min_or_max)
{
    Welford__Figures figures = {
        .n_quantiles = 1, .quantiles = (double[]){0.99}, .n_values = 1, .values = (double[]){0}};
    Welford__Statistics series = {
        .count = 9, .m2 = 9, .min = 1, .max = 7.65489, .figures = &figures};
    struct statistic p99 = {STATISTIC_QUANTILE, 0.99};
    figures.values[0] = 7.12345;
    assert_string_equal(field_figure(&series, p99, FIGURE), "7.123");
    figures.values[0] = 7.6546;
    assert_string_equal(field_figure(&series, p99, FIGURE), "7.6546");
}

static int free_text(void **state __attribute__((unused)))
{
    free(text);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mixed_types_get_a_table_each),
        cmocka_unit_test(a_live_view_fits_any_height_and_counts_what_it_drops),
        cmocka_unit_test(a_long_listing_repeats_titles_only_after_another_table),
        cmocka_unit_test(a_quantile_is_not_rounded_past_min_or_max),
    };
    return cmocka_run_group_tests(tests, NULL, free_text);
}

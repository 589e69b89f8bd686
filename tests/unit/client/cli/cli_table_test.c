#include <math.h>
#include <stdlib.h>

#include "client/cli/figure.h"
#include "client/cli/table.h"
#include "tests/unit/unit.h"

static struct table table;
static char *text;
static size_t size;

static void assert_table_is(const char *expected)
{
    table_flush(&table);
    fclose(table.out);
    assert_string_equal(text, expected);
    free(text);
}

TEST(cells_align_by_display_width_and_are_escaped)
{
    table_start(&table, open_memstream(&text, &size), "lrl");
    TABLE_ROW(&table, "温度", "1", "a");
    TABLE_ROW(&table, "e\xcc\x81", "100", "");
    TABLE_ROW(&table, "\033c", "10", "bcd");
    assert_table_is("温度     1  a\n"
                    "e\xcc\x81      100\n"
                    "\\x1bc   10  bcd\n");
}

TEST(a_very_wide_cell_has_its_own_line)
{
    char wide[100], expected[200];
    snprintf(wide, sizeof wide, "%099d", 0);
    snprintf(expected, sizeof expected, "ab  1\n%s\n    2\n", wide);
    table_start(&table, open_memstream(&text, &size), "lr");
    TABLE_ROW(&table, "ab", "1");
    TABLE_ROW(&table, wide, "2");
    assert_table_is(expected);
}

TEST(a_table_may_be_longer_than_its_buffer)
{
    table_start(&table, open_memstream(&text, &size), "lr");
    for (int i = 0; i < 200000; i++)
        TABLE_ROW(&table, "name", "value");
    table_flush(&table);
    fclose(table.out);
    assert_int_equal(size, 200000 * strlen("name  value\n"));
    free(text);
}

TEST(figures_keep_the_digits_that_matter)
{
    assert_string_equal(figure_within(1.7e12 + 1.5, 1.1, FIGURE), "1700000000001.5");
    assert_string_equal(figure_within(1 + 2e-9, 1e-9, FIGURE), "1.000000002");
    assert_string_equal(figure_within(1.0 / 3, 0.1, FIGURE), "0.333333");
    assert_string_equal(figure_within(0.123456789, 0, FIGURE), "0.123456789");
    assert_string_equal(figure_within(0, 0, FIGURE), "0");
    assert_string_equal(figure_within(NAN, 1, FIGURE), "-");
    assert_string_equal(figure_plain(1.25e-12, FIGURE), "1.25e-12");
    assert_string_equal(figure_plain(999999.7, FIGURE), "999999.7");
    assert_string_equal(figure_plain(123456789.25, FIGURE), "123456789");
    assert_string_equal(figure_plain(-1e100 / 3, FIGURE), "-3.33333e+99");
}

TEST(times_and_sizes_take_a_fitting_unit)
{
    assert_string_equal(figure_seconds(0.00035, FIGURE), "350 us");
    assert_string_equal(figure_seconds(0.08, FIGURE), "80 ms");
    assert_string_equal(figure_seconds(0.9999, FIGURE), "1 s");
    assert_string_equal(figure_seconds(412.25, FIGURE), "6 min 52 s");
    assert_string_equal(figure_seconds(7199.9, FIGURE), "2 h 0 min");
    assert_string_equal(figure_seconds(187200, FIGURE), "2 d 4 h");
    assert_string_equal(figure_bytes(512, FIGURE), "512 B");
    assert_string_equal(figure_bytes(1536, FIGURE), "1.5 KiB");
}

TEST(a_share_is_never_rounded_to_all_or_nothing)
{
    assert_string_equal(figure_share(1, FIGURE), "100%");
    assert_string_equal(figure_share(1 - 1e-15, FIGURE), "over 99.9%");
    assert_string_equal(figure_share(0.9996, FIGURE), "over 99.9%");
    assert_string_equal(figure_share(0.999, FIGURE), "99.9%");
    assert_string_equal(figure_share(2.0 / 3, FIGURE), "66.7%");
    assert_string_equal(figure_share(1 - 0.9, FIGURE), "10%");
    assert_string_equal(figure_share(0.0004, FIGURE), "under 0.1%");
    assert_string_equal(figure_share(0, FIGURE), "0%");
}

TEST(an_epoch_shows_the_restarts_apart)
{
    assert_string_equal(figure_epoch(UINT32_MAX, FIGURE), "4294967295");
    assert_string_equal(figure_epoch(4294967297, FIGURE), "1 (1 restart)");
    assert_string_equal(figure_epoch((UINT64_C(1) << 53) - 1, FIGURE),
                        "4294967295 (2097151 restarts)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cells_align_by_display_width_and_are_escaped),
        cmocka_unit_test(a_very_wide_cell_has_its_own_line),
        cmocka_unit_test(a_table_may_be_longer_than_its_buffer),
        cmocka_unit_test(figures_keep_the_digits_that_matter),
        cmocka_unit_test(times_and_sizes_take_a_fitting_unit),
        cmocka_unit_test(a_share_is_never_rounded_to_all_or_nothing),
        cmocka_unit_test(an_epoch_shows_the_restarts_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

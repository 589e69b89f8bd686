/* Tables whose columns are aligned with blanks, in the shapes that tools print. */
#include "tests/unit/client/cli/readers/csv_reading.h"

TEST(runs_of_blanks_are_found_as_the_delimiter)
{
    static const char *const forms[] = {
        "h a b\nn1 1.5 -2\nn2 1234.25 4\n",
        "  h         a   b\r\n n1       1.5  -2\r\n n2   1234.25   4\r\n",
        "h   a        b  \nn1  1.5      -2 \nn2  1234.25  4  \n",
        "h\t\ta\tb\nn1 1.5\t-2\nn2    1234.25 4",
        "\"h\" \"a\" \"b\"\n\"n \"\"1\" 1,5 -2\n\"\" 1234,25 4\n",
        "Load by host\n\nh  a       b\n-- ------- --\nn1 1.5     -2\nn2 1234.25 4\n",
        "h\u00a0a\u00a0\u00a0b\nn1 1,5\u00a0-2\nn2 1\u00a0234,25 4\n",
        "         a   b\nhost\nn1     1.5  -2\nn2 1234.25   4\n",
        "\"a\" \"b\"\n\"1\" 1.5 -2\n\"2\" 1234.25 4\n",
        "# a b\n1.5 -2\n#7 7\n1234.25 4 # late\n",
        "#a          b\n 1.5       -2\n 1234.25    4\n",
        "          a   b\nn1      1.5  -2\nn2  1234.25   4\n",
        "h      a          b\nn 1    1.5 W      -2\n\xe6\x97\xa5\xe6\x9c\xac   1234.25 W  4\n",
        "h         a   b\nn1      1.5\nn2           -2\nn3  1234.25   4\n",
    };
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        const char *read = read_text(text_of(forms[i]), PLAIN);
        assert_string_equal(read, "x.a 1.5 1234.25;x.b -2 4;");
        assert_reads(forms[i], FLAGS(.delimiter = " "), "x.a 1.5 1234.25;x.b -2 4;");
    }
}

TEST(a_value_too_wide_for_its_column_does_not_shift_the_others)
{
    const char *vmstat = "procs ----memory--- ---cpu--- -----timestamp-----\n"
                         " r  b   free  cache  us sy id                 UTC\n"
                         " 1  0 123456789 500000  10 11 12 2026-01-02 03:04:05\n"
                         " 1  0   9000 500000  20 21 22 2026-01-02 03:04:06\n"
                         "procs ----memory--- ---cpu--- -----timestamp-----\n"
                         " r  b   free  cache  us sy id                 UTC\n"
                         "100  0 1234567 500000  30 31 32 2026-01-02 03:04:07\n";
    assert_reads(vmstat, COLUMNS("us", "id"), "x.us 10 20 30;x.id 12 22 32;");
    assert_int_equal(tally.passed_lines, 0);
}

TEST(headers_and_cells_may_have_several_words)
{
    assert_reads("Disk   Used Use% Mounted on\n/dev/a   10  20% /\n/dev/b   30  40% /my disk\n",
                 FLAGS(.columns = LIST("use%"), .tag_columns = LIST("Mounted on")),
                 "x.use%,Mounted on=/ 20;x.use%,Mounted on=/my disk 40;");
    assert_reads("Name  Request Count  Mean Wait Time\nlist            100\nsave              3"
                 "             2.5\n",
                 PLAIN, "x.Request Count 100 3;x.Mean Wait Time 2.5;");
    assert_reads("   Took  State\n01:00:00  DONE\n", COLUMNS("Took"), "x.Took 3600;");
    assert_reads("t [s] p [W]\n1 2\n", COLUMNS("p"), "x.p 2;");
    assert_reads("  Job MaxRSS MaxNode  Elapsed\n----- ------ ------- --------\n"
                 "    7                00:01:00\n  7.0   512K     elm 00:00:30\n",
                 COLUMNS("MaxRSS", "Elapsed"), "x.MaxRSS 512;x.Elapsed 60 30;");
    assert_reads("#  time          counts unit events\n"
                 "    0.5              77      faults   #  4.5 K/sec\n"
                 "    0.5            1.25 msec clock    #  0.9 CPUs utilized\n"
                 "    1.0   <not counted>      faults\n",
                 FLAGS(.columns = LIST("counts"), .tag_columns = LIST("events")),
                 "x.counts,events=clock 1.25;x.counts,events=faults 77;");
}

TEST(a_row_that_does_not_line_up_is_refused)
{
    assert_says("a b c\n1 2 3\n4 5\n", PLAIN, "[line 3: the row does not line up");
    assert_reads("a b c\n1 2 3\n4 5\n", FLAGS(.pad_rows = true), "x.a 1 4;x.b 2 5;x.c 3;");
    assert_says("h   count\na       1\nb  12 345\n", PLAIN, "[line 3: the row does not line up");
    assert_says("h   a   b\nn   1   2\nlonger   3\n", PLAIN, "[line 3: the row does not line up");
    assert_says("a b c\n4 5 6\n1  3\n", FLAGS(.pad_rows = true), "does not line up");
    assert_says("x y g\n1 5 6 a\n", PLAIN, "the words of line 1 do not line up with line 2");
}

TEST(blanks_between_thousands_are_not_guessed)
{
    assert_says("net sales\n1 234\n5 678\n", PLAIN, "could separate columns or thousands");
    assert_reads("net sales\n1 234\n", FLAGS(.delimiter = " "), "x.net 1;x.sales 234;");
    assert_reads("net sales\n1 234\n", FLAGS(.delimiter = "tab"), "x.net sales 1234;");
    assert_reads("net sales\n1 234\n", COLUMNS("sales"), "x.sales 234;");
    assert_reads("net sales\n1 234\n", COLUMNS("net sales"), "x.net sales 1234;");
    assert_reads("power draw\n61 W\n", PLAIN, "x.power draw 61;");
}

TEST(a_line_of_units_under_the_header_is_passed_over)
{
    const char *dmon = "# gpu   pwr  temp\n# Idx     W     C\n    0   100     -\n"
                       "# gpu   pwr  temp\n# Idx     W     C\n    1   200    50\n";
    assert_reads(dmon, PLAIN, "x.gpu 0 1;x.pwr 100 200;x.temp 50;");
    assert_reads(dmon, COLUMNS("pwr"), "x.pwr 100 200;");
}

TEST(sar_has_times_in_its_headers_and_averages_below)
{
    const char *sar = "Linux 6.1 (elm) \t01/02/2026 \t_x86_64_\t(2 CPU)\n\n"
                      "11:59:58 AM     CPU     %user\n11:59:59 AM     all      1.00\n\n"
                      "11:59:58 AM    proc/s   cswch/s\n11:59:59 AM      5.00      6.00\n\n"
                      "12:00:00 PM     CPU     %user\n12:00:01 PM     all      3.00\n\n"
                      "Average:        CPU     %user\nAverage:        all      2.00\n";
    assert_reads(sar, FLAGS(.columns = LIST("%user"), .totals = "skip"), "x.%user 1 3;");
    assert_reads(sar, FLAGS(.columns = LIST("%user"), .totals = "keep"), "x.%user 1 3 2;");
    assert_reads("10:00:00   in/s  out/s\n10:00:01   1.00   2.00\n\n"
                 "Average:   up/s  low/s\nAverage:   3.00   4.00\n",
                 FLAGS(.columns = LIST("in/s"), .totals = "skip"), "x.in/s 1;");
    assert_reads(sar, FLAGS(.columns = LIST("cswch/s")), "x.cswch/s 6;");
    assert_reads(sar, FLAGS(.totals = "skip"), "x.%user 1;x.proc/s 5;x.cswch/s 6;x.%user 3;");
}

TEST(iostat_alternates_two_tables)
{
    static const char report[] = "01/02/26 03:04:05\n"
                                 "avg-cpu:  %user   %idle\n           1.50   98.50\n\n"
                                 "Device      tps   kB_read   kB_wrtn\n"
                                 "sda        2.50        10        20\n\n\n";
    char twice[2 * sizeof report];
    stpcpy(stpcpy(twice, report), report);
    assert_reads(twice, COLUMNS("%user"), "x.%user 1.5 1.5;");
    assert_reads(twice, FLAGS(.columns = LIST("tps"), .tag_columns = LIST("Device")),
                 "x.tps,Device=sda 2.5 2.5;");
    assert_says(twice, PLAIN,
                "x.%user 1.5;x.%idle 98.5;x.tps 2.5;x.kB_read 10;x.kB_wrtn 20;x.%user");
}

TEST(the_messages_of_a_log_are_no_rows)
{
    const char *log = "units real\nthermo_style custom step temp press\nrun 200\n"
                      "   Step     Temp     Press  \n"
                      "      0   300        1.5    \n"
                      "WARNING: atoms lost\n"
                      "    100   310        2.5    \n"
                      "Loop time of 1.5 on 4 procs\n\n"
                      "Nlocal: 1000 ave\nHistogram: 1 0\nTotal # of neighbors = 9\nrun 100\n"
                      "   Step     Press     Temp  \n"
                      "    200   3.5        320    \n"
                      "Total wall time: 0:00:02\n";
    assert_reads(log, COLUMNS("Temp"), "x.Temp 300 310 320;");
    assert_int_equal(tally.first_passed_line, 6);

    assert_reads("n v w\n1 5 1\nthe disk is slow\n2 6 lost\n", COLUMNS("v"), "x.v 5 6;");
    assert_reads("n     v\n1     5\nEpoch 12\nall   6\n",
                 FLAGS(.columns = LIST("v"), .tables = "one"), "x.v 5 12 6;");
    assert_reads("n       v\n1       5\nall     6\nEpoch 12\n", COLUMNS("v"), "x.v 5 6;");
    assert_says("n v\n1 5\nEpoch 12\n2 6\n", COLUMNS("v"), "it may be a message");
}

TEST(a_table_without_a_header_may_have_comments_and_directives)
{
    assert_reads("# by gmx\n@ title \"A\" 2\n@TYPE xy\n  0.000  299.125\n 10.000  300.125\n&\n",
                 FLAGS(.header_line = "0", .columns = LIST("2")), "x.2 299.125 300.125;");
}

#define MAX_COLUMNS 6
#define MAX_ROWS 12

struct table {
    size_t rows, columns;
    char cells[MAX_ROWS][MAX_COLUMNS][32];
};

/* Labels in some columns, and numbers with gaps in the others. The last column has no gaps. */
static void make_table(struct table *table, uint64_t *seed)
{
    static const char *const names[] = {"v", "Wait Time ", "p99_", "kB/s", "a long header "};
    static const char *const labels[] = {"n1", "elm", "a big box", "/dev/sda", "2026-01-02"};
    static const char *const gaps[] = {"", "", "NA", "-", "[Not Supported]"};
    table->rows = 2 + random_below(seed, MAX_ROWS - 1);
    table->columns = 2 + random_below(seed, MAX_COLUMNS - 1);
    for (size_t column = 0; column < table->columns; column++) {
        bool is_last = column + 1 == table->columns, is_text = !is_last && !random_below(seed, 3);
        const char *unit = random_below(seed, 4) ? "" : " W";
        sprintf(table->cells[0][column], "%s%c", names[random_below(seed, 5)], (int)('a' + column));
        for (size_t row = 1; row < table->rows; row++) {
            char *cell = table->cells[row][column];
            double value =
                ((double)random_below(seed, 2000000) - 500000) / (1 << random_below(seed, 12));
            if (!is_last && !random_below(seed, 5))
                sprintf(cell, "%s", gaps[random_below(seed, 5)]);
            else if (is_text)
                sprintf(cell, "%s", labels[random_below(seed, 5)]);
            else
                sprintf(cell, "%.*f%s", 2 * (int)random_below(seed, 3), value, unit);
        }
    }
}

/* With a seed, the columns are aligned to a side that it picks. */
static char *save(const struct table *table, const char *delimiter, uint64_t *seed, char *out)
{
    int widths[MAX_COLUMNS] = {0};
    for (size_t column = 0; seed && column < table->columns; column++) {
        for (size_t row = 0; row < table->rows; row++)
            if ((int)strlen(table->cells[row][column]) > widths[column])
                widths[column] = (int)strlen(table->cells[row][column]);
        widths[column] =
            (widths[column] + (int)random_below(seed, 3)) * (random_below(seed, 2) ? 1 : -1);
    }
    char *end = out;
    for (size_t row = 0; row < table->rows; row++)
        for (size_t column = 0; column < table->columns; column++)
            end += sprintf(end, "%*s%s", widths[column], table->cells[row][column],
                           column + 1 < table->columns ? delimiter : "\n");
    return out;
}

TEST(a_table_reads_alike_with_commas_tabs_or_aligned_blanks)
{
    uint64_t seed = 1;
    for (int round = 0; round < 1000; round++) {
        struct table table;
        char saved[4096];
        make_table(&table, &seed);
        char *expected = read_as(A_FILE, text_of(save(&table, ",", NULL, saved)), PLAIN, SIZE_MAX);
        assert_null(strchr(expected, '['));
        for (int aligned = 0; aligned <= 1; aligned++) {
            save(&table, aligned ? "  " : "\t", aligned ? &seed : NULL, saved);
            char *read = read_as(A_FILE, text_of(saved), PLAIN, SIZE_MAX);
            if (strcmp(read, expected) != 0)
                fail_msg("round %d:\n%s\n%s\nis not\n%s", round, saved, read, expected);
            free(read);
        }
        free(expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_of_blanks_are_found_as_the_delimiter),
        cmocka_unit_test(a_value_too_wide_for_its_column_does_not_shift_the_others),
        cmocka_unit_test(headers_and_cells_may_have_several_words),
        cmocka_unit_test(a_row_that_does_not_line_up_is_refused),
        cmocka_unit_test(blanks_between_thousands_are_not_guessed),
        cmocka_unit_test(a_line_of_units_under_the_header_is_passed_over),
        cmocka_unit_test(sar_has_times_in_its_headers_and_averages_below),
        cmocka_unit_test(iostat_alternates_two_tables),
        cmocka_unit_test(the_messages_of_a_log_are_no_rows),
        cmocka_unit_test(a_table_without_a_header_may_have_comments_and_directives),
        cmocka_unit_test(a_table_reads_alike_with_commas_tabs_or_aligned_blanks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

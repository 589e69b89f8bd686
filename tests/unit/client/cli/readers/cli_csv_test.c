/* Tables with delimiters: their forms, numbers, columns and limits. */
#include "tests/unit/client/cli/readers/csv_reading.h"

TEST(a_table_reads_alike_however_it_was_saved)
{
    static const char *const forms[] = {
        "host,a,b\nn1,1.5,-2\nn2,1234.25,4\n",
        "host;a;b\r\nn1;1,5;-2\r\nn2;1.234,25;4",
        "host\ta\tb\rn1\t1,5\t-2\rn2\t1 234,25\t4\r",
        "host|a|b\nn1|1.5|\u22122\nn2|1'234.25|+4\n\x1a",
        "\xef\xbb\xbf\"host\",\"a\",\"b\"\n\"n,1\",\"1,5\",\"-2\"\n\"n\n\"\"2\",\"1234,25\",4",
        " host , a , b \n n1 , \"1.5\" ,\xc2\xa0-2 \n n2 , \"1,234.25\" , 4e0\n",
        "\xef\xbb\xbfsep=;\nhost;a;b\nn1;1.5;-2\nn2;1234.25;4\n",
        "Load; by \"host\"\nMarch, 2026\n\nhost,a,b\n\nn1,1.5,-2\n,,\n  \nn2,1234.25,4\n\n",
        "Load;;\nRate;100;\n;;\nhost;a;b\nn1;1,5;-2\nn2;1234,25;4\n",
        "Load, by host, in March\n\nhost,a,b\nn1,1.5,-2\nn2,1234.25,4\n",
        "# one, two, three\n# more\nhost,a,b\nn1,1.5,-2\n# n0,7,7\nhost,a,b\nn2,1234.25,4\n",
        "host,a,b,\nn1,1.5,-2,\nn2,1234.25,4,,\n",
        ",host,a,,b\n0,n1,1.5,,-2\n1,n2,1234.25,,4\n",
        "host,a,b\nn1,1.5,NA\nn2,,-2\nn3,1234.25,[N/A]\nn4,null,4\n",
        "host,a,b\nn1,1.5 W,-$2\nn2,1234.25W,$4\n",
        "# a,b\n1.5,-2\n1234.25,4\n",
        "ip;a;b\n192.168.100.200;1,5;-2\n192.168.100.201;1234,25;4\n",
    };
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++)
        assert_reads(forms[i], PLAIN, "x.a 1.5 1234.25;x.b -2 4;");
}

TEST(a_long_table_is_cut_at_the_same_rows_however_it_was_saved)
{
    static char plain[400000], padded[800000];
    char *plain_end = stpcpy(plain, "a,b\n"), *padded_end = stpcpy(padded, "Title\r\n\r\na;b\r\n");
    for (int row = 0; row < 20000; row++) {
        plain_end += sprintf(plain_end, "%d.5,%d\n", row, -row);
        padded_end += sprintf(padded_end, "\"%d,5\" ; %d\r\n;\r\n", row, -row);
    }
    char *expected = read_as(A_FILE, text_of(plain), PLAIN, SIZE_MAX);
    assert_contains(expected, " -8191;x.a 8192.5 ");
    assert_reads(padded, PLAIN, expected);
    free(expected);
}

TEST(one_column_may_have_bare_decimal_commas)
{
    assert_reads("v\n1,5\n2\n2,25\n", PLAIN, "x.v 1.5 2 2.25;");
    assert_reads("v\n1.125\n", PLAIN, "x.v 1.125;");
    assert_reads("1,5\n2,5\n", FLAGS(.header_line = "0", .decimal = "comma"), "x.1 1.5 2.5;");
}

TEST(an_ambiguous_number_is_refused_until_something_settles_it)
{
    assert_says("h;v\na;7\nb;1,234\n", PLAIN,
                "[fatal line 3, column \"v\": \"1,234\" is ambiguous: give --decimal comma");
    assert_says("h;v\na;1.234\n", PLAIN, "is ambiguous: give --decimal point");
    assert_says("h,v\na,\"1,234\"\n", PLAIN, "ambiguous");
    assert_says("u;v\n0,5;1.234\n", PLAIN, "ambiguous");
    assert_says(
        "v;h\n1.5;a\n2,5;b\n", PLAIN,
        "[fatal line 3, column \"v\": \"2,5\" needs a decimal comma, but \"1.5\" on line 2");
    assert_reads("h;v\na;1,234\n", FLAGS(.decimal = "comma"), "x.v 1.234;");
    assert_reads("h;v\na;1,234\n", FLAGS(.decimal = "point"), "x.v 1234;");
    assert_reads("h;v\na;1,234\nb;0,125\n", PLAIN, "x.v 1.234 0.125;");
    assert_reads("h;v\na;1,234\nb;12,34,567\n", PLAIN, "x.v 1234 1234567;");
    assert_reads("u;v\n0,5;1,234\n", PLAIN, "x.u 0.5;x.v 1.234;");
    assert_reads("h,v\na,1.234\n", PLAIN, "x.v 1.234;");
}

TEST(a_bad_cell_does_not_turn_a_column_into_text)
{
    static const char *const cells[] = {"oops", "12x",   "#DIV/0!", "#N/A", "NaN",
                                        "-inf", "1e101", "(3)",     "3-",   "<1",
                                        "1 23", "1.2.3", "--3",     "0x1F", "####"};
    for (size_t i = 0; i < sizeof cells / sizeof *cells; i++) {
        char table[64];
        snprintf(table, sizeof table, "h,v\na,1\nb,%s\nc,3\n", cells[i]);
        assert_says(table, PLAIN, "[line 3, column \"v\": ");
        assert_says(table, PLAIN, "]x.v 1 3;");
    }
}

TEST(units_of_another_scale_end_the_push_since_skipping_them_would_bias_it)
{
    static const char *const columns[][3] = {{"1 MiB", "2 MiB", "1 GiB"}, {"8K", "9K", "1M"},
                                             {"5m", "7m", "1g"},          {"512", "700", "1K"},
                                             {"5 ms", "9 ms", "1 s"},     {"5s", "9s", "1min"},
                                             {"2 W", "3 W", "1 mW"}};
    for (size_t i = 0; i < sizeof columns / sizeof *columns; i++) {
        char table[64];
        snprintf(table, sizeof table, "h,v\na,%s\nb,%s\nc,%s\n", columns[i][0], columns[i][1],
                 columns[i][2]);
        assert_says(table, PLAIN, "[fatal line 4, column \"v\": \"1");
        assert_says(table, PLAIN, "Units are not converted");
    }
}

TEST(a_bare_zero_fits_any_unit)
{
    assert_reads("h,v\na,0\nb,0.0\nc,0\nd,8K\n", PLAIN, "x.v 0 0 0 8;");
    assert_contains(note, "\"v\" in K");
    char *slow = read_as(A_SLOW_STREAM, text_of("h,v\na,0\nb,8K\n"), PLAIN, 1);
    assert_string_equal(slow, "x.v 0;x.v 8;");
    free(slow);
}

TEST(a_reason_for_no_value_is_a_missing_cell)
{
    assert_reads("h,v\na,1\nb,[Unknown Error]\nc,<not counted>\nd,<not supported>\n"
                 "e,[GPU is lost]\nf,[Insufficient Permissions]\ng,[Not Supported]\n",
                 PLAIN, "x.v 1;");
    assert_int_equal(tally.missing, 6);
}

TEST(durations_are_seconds_where_a_column_was_asked_for)
{
    const char *jobs =
        "job|took|n\na|2-01:00:01|1\nb|10:02.250|2\nc|100:00:00|3\nd|0|4\ne|7:05|5\n";
    assert_reads(jobs, FLAGS(.columns = LIST("took")), "x.took 176401 602.25 360000 0 425;");
    assert_reads(jobs, PLAIN, "x.n 1 2 3 4 5;");
    assert_reads("took\n00:01:00\n00:02:00\n", FLAGS(.columns = LIST("took")), "x.took 60 120;");
    assert_reads("took|job\n01:00|a\n02:00|b\n", FLAGS(.columns = LIST("took")), "x.took 60 120;");
    static const char *const others[] = {"1-02:03",    "1:60",       "1:60:00", "1:2",
                                         "1-24:00:00", "1:00:00:00", "1:00e1",  "UNLIMITED"};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        char table[64];
        snprintf(table, sizeof table, "h,v\na,0:01\nb,%s\n", others[i]);
        assert_says(table, FLAGS(.columns = LIST("v")), "is not a number");
    }
}

TEST(totals_are_known_by_a_label_in_any_column)
{
    const char *table = "verb,path,v\nGET,/a,1\n,Aggregated,9\n7,TOTAL,9\n";
    assert_says(table, PLAIN, "[line 3: \"Aggregated\" looks like a row of totals");
    assert_reads(table, FLAGS(.totals = "skip"), "x.v 1;");
    assert_int_equal(tally.totals, 2);
}

TEST(the_choice_of_columns_is_told)
{
    assert_reads(";h;v;e\n0;a;1,5 W;\n1;7;2 W;\n2;c;3 W;\n", PLAIN, "x.v 1.5 2 3;");
    assert_string_equal(note, "line 1: taking \"v\" in W with decimal commas; leaving column 1 (no "
                              "header), \"h\" (text in 2 of 3 cells), \"e\" (no values)");
    assert_says("a:b\nc:d\n", PLAIN, "--delimiter");
}

TEST(a_column_is_found_by_a_header_like_it_or_by_its_place)
{
    assert_reads("h,\xc3\x9c  Ber [W]\na,1\n", FLAGS(.columns = LIST("\xc3\xbc ber")),
                 "x.\xc3\xbc ber 1;");
    assert_reads("V,v\n1,2\n", FLAGS(.columns = LIST("v")), "x.v 2;");
    assert_reads("v,v\n1,2\n", FLAGS(.columns = LIST("2")), "x.v 2;");
    assert_says("v,v\n1,2\n", PLAIN, "columns 1 and 2 are both \"v\"");
    assert_says("v,v\n1,2\n", FLAGS(.columns = LIST("v")), "fits columns 1 and 2");
    assert_says("a,b\n1,2\n", FLAGS(.columns = LIST("c")), "no column \"c\" among \"a\", \"b\"");
    assert_says("h,\xb5s\na,1\n", PLAIN, "UTF-8");
}

TEST(a_doubtful_header_is_not_guessed)
{
    assert_says("1,2\n3,4\n", PLAIN, "--header-line 0");
    assert_reads("1,2\n3,4\n", FLAGS(.header_line = "0"), "x.1 1 3;x.2 2 4;");
    assert_reads("1,2\n3,4\n", FLAGS(.header_line = "1"), "x.1 3;x.2 4;");
    assert_says("t,u\ns,V\n1,2\n", PLAIN, "line 1 and line 2 could each be the header");
    assert_says("v\noops\n1\n", PLAIN, "could each be the header");
    assert_reads("Load, March\nt,u\n1,2\n", FLAGS(.columns = LIST("U")), "x.U 2;");
    assert_reads("Load, March\nt,u\n1,2\n", FLAGS(.header_line = "2"), "x.t 1;x.u 2;");
    assert_says("t,u\n1,2\n", FLAGS(.header_line = "9"), "[fatal line 9");
}

TEST(rows_that_do_not_fit_are_named)
{
    assert_says("h,v,\r\na,1,\r\n\r\nb,1,5\r\n", PLAIN, "[line 4: the row has 3 cells");
    assert_says("u,v\n1,2\n3\n", PLAIN, "[line 3: the row has only 1 of 2 cells");
    assert_reads("u,v\n1,2\n3\n", FLAGS(.pad_rows = true), "x.u 1 3;x.v 2;");
    assert_says("h,v\na,1\n\"b,2\n\"c\",3\nd,4\n", PLAIN, "[line 3 to 4: a quote is out of place");
    assert_says("h,v\na,1\n\"b,2\n", PLAIN, "[line 3: a quote is never closed]x.v 1;");
    assert_says("\"v\n1\n", PLAIN, "[line 1 to 2: a quote is never closed]");
    assert_says("h,v\na,1\nTotal:,1\n", PLAIN, "[line 3: \"Total\" looks like a row of totals");
    assert_reads("h,v\na,1\nTotal,2\n", FLAGS(.totals = "skip"), "x.v 1;");
    assert_reads("h,v\na,1\nTotal,2\n", FLAGS(.totals = "keep"), "x.v 1 2;");
    assert_says("\xff\xfev", PLAIN, "UTF-16");
}

TEST(tag_columns_group_rows_in_order)
{
    assert_reads("Rank,v\n1,5\n0,6\n1,4\n,7\n", FLAGS(.tag_columns = LIST("rank")),
                 "x.v 7;x.v,rank=0 6;x.v,rank=1 5 4;");
    assert_says("h,v\n\xe9,5\n", FLAGS(.tag_columns = LIST("h")), "[line 2: the tag");
}

TEST(a_row_past_a_limit_is_refused_and_the_next_is_read)
{
    static char table[300000];
    for (const char *filler = "x,"; *filler; filler++) {
        char *end = stpcpy(table, "h,v\na,1\n");
        size_t size = *filler == 'x' ? sizeof table - 100 : 5000;
        memset(end, *filler, size);
        memcpy(end + size, "1\nb,2\n", sizeof "1\nb,2\n");
        assert_says(table, PLAIN, "[line 3: the row is past the limit");
        assert_says(table, PLAIN, "]x.v 1 2;");
    }
}

TEST(a_stream_that_belies_its_opening_is_reported)
{
    static const char *const cases[][2] = {
        {"u;v\n1;\n2;0,5\n3;1,234\n", "x.v 1.234;"},
        {"u;v\n1;2\n2;1,234\n", "[fatal line 3, column \"v\": \"1,234\" is ambiguous"},
        {"u;v\n1;2,5\n2;2.5\n",
         "[line 3, column \"v\": \"2.5\" is not a number with a decimal comma"},
        {"u;v\n1;off\n2;3\n3;4\n", "\"v\" was left as text, but went on with numbers"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char *said = read_as(A_SLOW_STREAM, text_of(cases[i][0]), PLAIN, 1);
        assert_contains(said, cases[i][1]);
        free(said);
    }
}

TEST(any_bytes_read_alike_in_any_chunks)
{
    static const char *const pieces[] = {
        ",", ",",  ";",  "\n", "\n",           "\r",   "\"", " ",  "\t", "1", "234", ".",  "-",
        "a", "NA", "# ", "%",  "\xef\xbb\xbf", "\xff", ":",  "  ", "b",  "<", ">",   "---"};
    uint64_t seed = 1;
    for (int round = 0; round < 400; round++) {
        char table[256],
            *end = stpcpy(table, (const char *[]){"", "a,b\n1,2\n", "a  b\n1  2\n"}[round % 3]);
        for (uint32_t left = random_below(&seed, 40); left > 0; left--)
            end = stpcpy(end, pieces[random_below(&seed, sizeof pieces / sizeof *pieces)]);
        read_text(text_of(table),
                  round % 2 ? PLAIN : FLAGS(.tag_columns = LIST("a"), .pad_rows = true));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_reads_alike_however_it_was_saved),
        cmocka_unit_test(a_long_table_is_cut_at_the_same_rows_however_it_was_saved),
        cmocka_unit_test(one_column_may_have_bare_decimal_commas),
        cmocka_unit_test(an_ambiguous_number_is_refused_until_something_settles_it),
        cmocka_unit_test(a_bad_cell_does_not_turn_a_column_into_text),
        cmocka_unit_test(units_of_another_scale_end_the_push_since_skipping_them_would_bias_it),
        cmocka_unit_test(a_bare_zero_fits_any_unit),
        cmocka_unit_test(a_reason_for_no_value_is_a_missing_cell),
        cmocka_unit_test(durations_are_seconds_where_a_column_was_asked_for),
        cmocka_unit_test(totals_are_known_by_a_label_in_any_column),
        cmocka_unit_test(the_choice_of_columns_is_told),
        cmocka_unit_test(a_column_is_found_by_a_header_like_it_or_by_its_place),
        cmocka_unit_test(a_doubtful_header_is_not_guessed),
        cmocka_unit_test(rows_that_do_not_fit_are_named),
        cmocka_unit_test(tag_columns_group_rows_in_order),
        cmocka_unit_test(a_row_past_a_limit_is_refused_and_the_next_is_read),
        cmocka_unit_test(a_stream_that_belies_its_opening_is_reported),
        cmocka_unit_test(any_bytes_read_alike_in_any_chunks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

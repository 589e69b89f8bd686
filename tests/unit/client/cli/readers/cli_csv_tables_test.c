/* Input with several tables, and the comments, titles and messages around them. */
#include "tests/unit/client/cli/readers/csv_reading.h"

TEST(columns_follow_their_names)
{
    assert_reads("n,a,b\n1,2,3\nn,b,a\n4,5,6\n", COLUMNS("a"), "x.a 2 6;");
    assert_reads("n,a\n1,2\nn,b,a\n4,5,6\nn,a\n7,8\n", COLUMNS("a"), "x.a 2 6 8;");
    assert_reads("n,b,a\n4,5,6\nn,a\n1,2\n", PLAIN, "x.n 4;x.b 5;x.a 6;x.n 1;x.a 2;");
    assert_reads("h,a\nash,2\nh,b,a\nelm,5,6\n", PLAIN, "x.a 2;x.b 5;x.a 6;");
    assert_reads("a,b\n1,2\nb,a\n3,4\n", COLUMNS("1"), "x.a 1 4;");
    assert_reads("n,Loss\n1,2\nLOSS,n\n3,4\n", COLUMNS("loss"), "x.loss 2 3;");
    assert_reads("H,V\na,1\nv,h\n2,b\n", COLUMNS("v"), "x.v 1 2;");
    assert_says("n,p [W]\n1,2\nn,p [kW]\n3,4\n", COLUMNS("2"), "has another unit");
    assert_reads("V,v\n1,2\nV,w\n3,4\n", COLUMNS("v"), "x.v 2;");
    assert_reads("n,a,50%\n1,2,3\nn,50%,a\n4,5,6\n", COLUMNS("a"), "x.a 2 6;");
    assert_reads("h,v\na,1\nv,h\n2,b\nv,n\n3,4\n",
                 FLAGS(.columns = LIST("v"), .tag_columns = LIST("h")),
                 "x.v 3;x.v,h=a 1;x.v,h=b 2;");
    assert_says("n,p [W]\n1,2\nn,p [mW]\n3,4\n", COLUMNS("p"),
                "[fatal line 3: \"p [mW]\" has another");
    assert_says("a,b\n1,2\na,c\n3,4\n", COLUMNS("d"), "no column \"d\" among \"a\", \"b\", \"c\"");
}

TEST(a_header_of_new_names_starts_a_table)
{
    assert_reads("a,b\n1,2\nc,d\n3,4\n", FLAGS(.tables = "several"), "x.a 1;x.b 2;x.c 3;x.d 4;");
    assert_reads("a,b\n1,2\nTitle\nc,d,e\n3,4,5\n", COLUMNS("e", "a"), "x.a 1;x.e 5;");
    assert_reads("h,a\nash,1\n\ndisk,b\nsda,2\n", FLAGS(.columns = LIST("a"), .tables = "several"),
                 "x.a 1;");
    assert_int_equal(tally.passed_lines, 1);
    assert_int_equal(tally.first_passed_line, 5);
    assert_reads("a,b\n1,2\na,c,d\n", PLAIN, "x.a 1;x.b 2;");
}

TEST(a_row_of_words_is_not_taken_for_a_header)
{
    assert_says("h,a,b\nn1,1,2\nn2,down,gone\nn3,3,4\n", PLAIN, "]x.a 1 3;x.b 2 4;");
    assert_says("a,b\n1,2\nerr,err\n3,4\n", PLAIN, "]x.a 1 3;x.b 2 4;");
    assert_says("a,b\n1,2\nlost it, retrying\n3,4\n", PLAIN, "]x.a 1 3;x.b 2 4;");
    assert_says("h,v\n\na,1\n\nb,oops\n\nc,3\n", PLAIN, "give --tables several]x.v 1 3;");
    assert_says("h,v\na,1\nb,oops\nh,v\nc,3\n", PLAIN, "give --tables several]x.v 1 3;");
    assert_says("a,b\n1,2\n3\nb,a\n4,5\n", PLAIN, "[line 3: the row has only 1 of 2");

    const char *doubtful = "h,a,b\nash,1,2\nelm,down,gone\nfir,3,4\n";
    assert_says(doubtful, PLAIN, "[fatal line 3: the line could be a new header or a bad row");
    skips_invalid = true;
    assert_says(doubtful, PLAIN, "]x.a 1 3;x.b 2 4;");
    skips_invalid = false;
}

TEST(a_row_with_an_empty_cell_or_a_number_is_no_header)
{
    assert_reads("t,state,v,error\na,ok,5,\nb,error,,timeout\nc,ok,7,\n", COLUMNS("v"), "x.v 5 7;");
    assert_reads("user,role,v,on\na,x,5,y\nuser,role,,on\nc,x,7,y\n", COLUMNS("v"), "x.v 5 7;");
    assert_reads("h,v,state\nash,5,ok\n\nelm,,resting\nfir,7,ok\n", COLUMNS("v"), "x.v 5 7;");
    assert_reads("x,y,k,v\nx,y,a,5\nx,y,a,7\n", COLUMNS("v"), "x.v 5 7;");
    assert_says("h,v\nash,5\nh,failed\n", COLUMNS("v"), "\"failed\" is not a number");
    assert_reads("n,v\n1,5\nKilled\nn,v\n2,7\n", COLUMNS("v"), "x.v 5 7;");
    assert_int_equal(tally.passed_lines, 1);
}

TEST(the_user_settles_a_line_that_could_be_a_header)
{
    static const char *const doubtful[] = {"n,v\n1,5\nv,lost\n2,7\n",
                                           "n,v\n1,5\ntimeout,error\n2,7\n",
                                           "n,v\n1,5\n# c,d\n2,7\n",
                                           "n,v\n1,5\nno,luck\n2,7\n",
                                           "h,v\nash,5\n\nelm,asleep\nfir,7\n",
                                           "h    v\nash  5\n\nelm  asleep\nfir  7\n",
                                           "h,v\nash,5\n\nelm,offline\nfir,7\n",
                                           "n v\n1 5\n\nSaving now\n2 7\n",
                                           "# n v\n1 5\n# restarted here\n2 7\n"};
    for (size_t i = 0; i < sizeof doubtful / sizeof *doubtful; i++) {
        assert_says(doubtful[i], COLUMNS("v"), "give --tables several or --tables one]");
        assert_says(doubtful[i], FLAGS(.columns = LIST("v"), .tables = "one"), "x.v 5 7;");
        assert_reads(doubtful[i], FLAGS(.columns = LIST("v"), .tables = "several"),
                     i == 0 ? "x.v 5 2;" : "x.v 5;");
    }
    assert_says("h,v\n\nelm,asleep\nfir,7\n", FLAGS(.header_line = "1"),
                "give --tables several or");
    assert_reads("h,v\nash,5\ndisk,io\nsda,7\n", FLAGS(.tables = "several"), "x.v 5;x.io 7;");
    assert_says("a,b\n1,2\nb,a\n3,4\n", FLAGS(.tables = "one"), "]x.a 1 3;x.b 2 4;");
}

TEST(a_comment_is_a_header_only_where_it_fits)
{
    assert_reads("# h;a;b\nn;1;2\n# h;c;d\nn;3;4\n", COLUMNS("d"), "x.d 4;");
    assert_reads("# h;a;b\nn;1;2\n# h;c;d\nn;3;4\n", COLUMNS("b"), "x.b 2;");
    assert_reads("# h;a\nn;1\n# h;c;d\nn;3;4\n", PLAIN, "x.a 1;x.c 3;x.d 4;");
    assert_reads("# a;b\n1;2\n# c;d\n3;4\n", COLUMNS("b"), "x.b 2;");
    assert_reads("a,b\n1,2\n# a,d\n3,4\n", COLUMNS("b"), "x.b 2;");
    assert_reads("h,v\nelm,1\n# ash,broken\nfir,2\n", COLUMNS("v"), "x.v 1 2;");
    static const char *const remarks[] = {
        "# paused, then resumed", "# a,b,c",      "# b", "#", "# it said \"so", "# 5,6",
        "# say \"a\", b",         "# b, smoothed"};
    for (size_t i = 0; i < sizeof remarks / sizeof *remarks; i++) {
        char table[128];
        snprintf(table, sizeof table, "%s\na,b\n1,2\n%s\n3,4\n%s\n", remarks[i], remarks[i],
                 remarks[i]);
        assert_reads(table, PLAIN, "x.a 1 3;x.b 2 4;");
    }
    assert_reads("a  b\n1  2\n# second run\n3  4\n", PLAIN, "x.a 1 3;x.b 2 4;");
    assert_reads("# a b\n# made on a Monday\n1 2\n", PLAIN, "x.a 1;x.b 2;");
    assert_reads("# by me, today\n# a,b\n1,2\n", PLAIN, "x.a 1;x.b 2;");
}

TEST(a_comment_never_sets_the_width)
{
    assert_reads("# began at noon\n\n1,,k\n# a,b,c\n3,,k\n",
                 FLAGS(.header_line = "0", .columns = LIST("1"), .tag_columns = LIST("3")),
                 "x.1,3=k 1 3;");
    assert_reads("# u,v,w,z\na,b\n1,2\n", PLAIN, "x.a 1;x.b 2;");
    assert_says("# u,v,w\n1,2\n", PLAIN, "[fatal line 2 has a number");
}

TEST(a_header_with_a_hash_is_named_as_it_is_written)
{
    assert_reads("h,# Runs\na,1\n", COLUMNS("# Runs"), "x.# Runs 1;");
    assert_reads("h,# Runs\na,1\n", COLUMNS("runs"), "x.runs 1;");
    assert_reads("# Runs,v\n1,2\n", COLUMNS("# Runs"), "x.# Runs 1;");
    assert_reads("h  # Runs  v\na       1  2\n", COLUMNS("# Runs"), "x.# Runs 1;");
}

TEST(restart_lines_are_passed_over)
{
    assert_reads("elm;-1;noon;LINUX-RESTART\t(2 CPU)\n# h;n;t;u;v\nelm;9;noon;1;2\n"
                 "elm;-1;noon;LINUX-RESTART\t(2 CPU)\nelm;9;noon;3;4\n",
                 COLUMNS("u"), "x.u 1 3;");
    assert_reads("10:00:00     CPU   %usr\n10:01:00     all   1.50\n\n"
                 "10:01:30     LINUX RESTART\t(2 CPU)\n\n"
                 "10:02:00     CPU   %usr\n10:03:00     all   2.50\n",
                 PLAIN, "x.%usr 1.5 2.5;");
}

TEST(a_table_far_down_a_file_is_found)
{
    static char input[400000];
    char *end = stpcpy(input, "# h;a;b\n");
    for (int row = 0; row < 40000; row++)
        end = stpcpy(end, "elm;1;2\n");
    stpcpy(end, "# h;c;d\nelm;3;4\n");
    char *read = read_as(A_FILE, text_of(input), COLUMNS("d"), SIZE_MAX);
    assert_string_equal(read, "x.d 4;");
    free(read);

    end = input;
    for (int row = 0; row < 1000; row++)
        end = stpcpy(end, "set the heat to 5\n");
    stpcpy(end, "  Step  Heat\n     0   300\n");
    assert_reads(input, COLUMNS("Heat"), "x.Heat 300;");
}

TEST(a_slow_pipe_may_bring_tables_after_its_opening)
{
    static const char *const cases[][3] = {
        {"a,b\n1,2\na,c\n3,4\n", NULL, "x.a 1;x.b 2;x.a 3;x.c 4;"},
        {"a,b\n1,2\na,c\n3,4\n", "c", "x.c 4;"},
        {"a,b\n1,2\n1,2\n1,2\n1,2\n1,2\na,c\n3,4\n", "c", "no column \"c\""}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char *said = read_as(A_SLOW_STREAM, text_of(cases[i][0]),
                             cases[i][1] ? COLUMNS(cases[i][1]) : PLAIN, 4);
        assert_contains(said, cases[i][2]);
        free(said);
    }
}

TEST(the_columns_of_all_tables_have_one_limit)
{
    static char input[200000];
    char *end = input;
    for (int table = 0; table < 4096; table++)
        end += sprintf(end, "n,c%d\n1,2\n", table);
    char *said = read_as(A_FILE, text_of(input), COLUMNS("n"), SIZE_MAX);
    assert_contains(said, "[fatal line 8191: the tables are past the limit of 4096 different");
    free(said);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(columns_follow_their_names),
        cmocka_unit_test(a_header_of_new_names_starts_a_table),
        cmocka_unit_test(a_row_of_words_is_not_taken_for_a_header),
        cmocka_unit_test(a_row_with_an_empty_cell_or_a_number_is_no_header),
        cmocka_unit_test(the_user_settles_a_line_that_could_be_a_header),
        cmocka_unit_test(a_comment_is_a_header_only_where_it_fits),
        cmocka_unit_test(a_comment_never_sets_the_width),
        cmocka_unit_test(a_header_with_a_hash_is_named_as_it_is_written),
        cmocka_unit_test(restart_lines_are_passed_over),
        cmocka_unit_test(a_table_far_down_a_file_is_found),
        cmocka_unit_test(a_slow_pipe_may_bring_tables_after_its_opening),
        cmocka_unit_test(the_columns_of_all_tables_have_one_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

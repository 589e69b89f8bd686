#include "daemon/scrape/parser/points.h"
#include "proto/number.h"
#include "tests/unit/core.h"

#define PLAIN_TAG "exporter=e," /* an outcome leaves it out, to be short */

static const struct point_rules plain = {.node = {"n", 1}, .exporter = {"e", 1}};
static char outcome[1 << 16];

#define PUT(...) snprintf(outcome + strlen(outcome), sizeof outcome - strlen(outcome), __VA_ARGS__)
#define NUMBER(value) number_format(value, (char[NUMBER_TEXT_SIZE]){0})

static void put_point(const struct point *point)
{
    static const char *const kinds[] = {[POINT_UNTYPED] = "untyped",
                                        [POINT_GAUGE] = "gauge",
                                        [POINT_TOTAL] = "total",
                                        [POINT_HISTOGRAM_TOTAL] = "histogram"};
    char *line = outcome + strlen(outcome);
    PUT("%s %s %s", point->is_sum ? "sum" : kinds[point->kind], KEY_EXCERPT(point_key(point)),
        NUMBER(point->value));
    char *tag = strstr(line, PLAIN_TAG);
    if (tag && tag[-1] != '_')
        memmove(tag, tag + strlen(PLAIN_TAG), strlen(tag) - strlen(PLAIN_TAG) + 1);
    if (point->is_sum || point->kind == POINT_HISTOGRAM_TOTAL)
        PUT("/%s", NUMBER(point->count));
    if (!isnan(point->origin.unix_seconds))
        PUT(" @%s", NUMBER(point->origin.unix_seconds));
    PUT("\n");
}

/* A line for each point and then each reason for a refusal, or why the scrape counts nothing. */
static const char *read_in(const struct point_rules *rules, const char *text, size_t piece,
                           bool is_certain)
{
    struct points points = {.rules = rules};
    struct error error;
    bool is_good = true;
    for (size_t at = 0, size = strlen(text); at < size && is_good; at += piece)
        is_good =
            points_read(&points, (struct text){text + at, size_min(piece, size - at)}, &error);
    is_good = is_good && points_finish(&points, is_certain, &error);
    outcome[0] = '\0';
    if (!is_good)
        PUT("down: %s", error.text);
    for (size_t i = 0; is_good && i < points.list.count; i++)
        put_point(&points.list.at[i]);
    for (reason_t reason = 0; is_good && points.refusals && reason < REASON_COUNT; reason++)
        if (points.refusals->reasons[reason].count > 0)
            PUT("refused %d: %s\n", (int)points.refusals->reasons[reason].count,
                points.refusals->reasons[reason].message);
    points_free(&points);
    return outcome;
}

static void expect_with(const struct point_rules *rules, const char *text, const char *expected)
{
    for (size_t piece = 1; piece < 100000; piece *= 7)
        assert_string_equal(read_in(rules, text, piece, true), expected);
}

#define expect(text, expected) expect_with(&plain, text, expected)

TEST(a_type_gives_its_lines_their_kind)
{
    expect("# HELP c Counts \\\\ \"things\"\\n.\n# TYPE c counter\n# TYPE g gauge\n"
           "c{a=\"1\"} 5\ng -1.5e3\nu:x 2\nc_other 3\n",
           "total c{a=1,node=n} 5\ngauge g{node=n} -1500\nuntyped u:x{node=n} 2\n"
           "untyped c_other{node=n} 3\n");
    expect("# TYPE x summary\n# TYPE x_count gauge\nx_count 2\n# TYPE x_count counter\n"
           "x_count{a=\"1\"} 3\n",
           "gauge x_count{node=n} 2\ntotal x_count{a=1,node=n} 3\n");
    expect("", "");
}

TEST(a_histogram_keeps_its_lines_and_gives_a_series_for_each_set_of_labels)
{
    expect("# TYPE h histogram\nh_bucket{le=\"+Inf\",a=\"1\"} 4\nh_count{b=\"2\",a=\"1\"} 4\n"
           "h_sum 7\nh_sum{a=\"1\",b=\"2\"} -2\n",
           "total h_bucket{a=1,le=+Inf,node=n} 4\nhistogram h{a=1,b=2,node=n} -2/4\n"
           "total h_count{a=1,b=2,node=n} 4\ntotal h_sum{node=n} 7\n"
           "sum h_sum{a=1,b=2,node=n} -2/4\n");
}

TEST(only_a_quantile_may_be_nan)
{
    expect("# TYPE s summary\ns{quantile=\"0.5\"} NaN\ns{quantile=\"1\"} 3\ns_sum 0\ns_count 0\n",
           "gauge s{node=n,quantile=1} 3\nhistogram s{node=n} 0/0\nsum s_sum{node=n} 0/0\n"
           "total s_count{node=n} 0\n");
    struct points points = {.rules = &plain};
    struct error error;
    assert_true(points_read(&points, text_of("a NaN\nb +Inf\nc -Inf\n"), &error));
    assert_int_equal(points.list.count, 3); /* for the intake to refuse */
    assert_true(isnan(points.list.at[0].value));
    assert_double_is(points.list.at[1].value, INFINITY);
    assert_double_is(points.list.at[2].value, -INFINITY);
    points_free(&points);
}

TEST(escapes_and_quoted_names)
{
    expect("a{p=\"C:\\\\d \\\"x\\\"\",q=\"1\\n2\",r=\"},#\"} 1\n",
           "untyped a{node=n,p=C:\\d \"x\",q=1\\n2,r=},#} 1\n");
    expect("# TYPE \"größe.s\" gauge\n{\"größe.s\",\"l.1\"=\"é\"} 1\n{k=\"v\", \"b\"} 2\n",
           "gauge größe.s{l.1=é,node=n} 1\nuntyped b{k=v,node=n} 2\n");
}

TEST(text_as_people_save_it)
{
    expect("\xef\xbb\xbf#TYPE a Gauge \r\n\r\n \ta { b = \"1\" , } \t 1 \r\na{}2",
           "gauge a{b=1,node=n} 1\ngauge a{node=n} 2\n");
    expect("# HELP a A.\ra 1\r\n\nb \r",
           "untyped a{node=n} 1\nrefused 1: line 4: b: expected a number at the end of the line\n");
}

TEST(timestamps_in_either_unit)
{
    expect("a 1 1700000000500\na 2 1700000001.25\n",
           "untyped a{node=n} 1 @1700000000.5\nuntyped a{node=n} 2 @1700000001.25\n");
}

TEST(openmetrics)
{
    expect("# TYPE c counter\n# UNIT c seconds\nc_total 3 # {trace=\"a b\"} 1 17\nc_created 9\n"
           "# TYPE b info\nb_info{v=\"1\"} 1\n# TYPE q gaugehistogram\nq_gcount 2 5 # {} 1\n"
           "# TYPE u unknown\nu 1\n# EOF\n",
           "total c_total{node=n} 3\ngauge c_created{node=n} 9\ngauge b_info{node=n,v=1} 1\n"
           "gauge q_gcount{node=n} 2 @5\nuntyped u{node=n} 1\n");
}

TEST(labels_give_way_to_the_nodes_tags)
{
    const struct point_rules rules = {.node = {"n", 1}, .exporter = {"9100", 4}};
    expect_with(&rules,
                "a{node=\"0\",exporter=\"e\",metric_type=\"m\"} 1\n"
                "b{node=\"0\",exported_node=\"1\"} 1\nc{node=\"\",k=\"\"} 1\n",
                "untyped a{exported_exporter=e,exported_metric_type=m,exported_node=0,"
                "exporter=9100,node=n} 1\n"
                "untyped b{exported_exported_node=0,exported_node=1,exporter=9100,node=n} 1\n"
                "untyped c{exporter=9100,node=n} 1\n");
}

TEST(a_second_line_of_one_series_is_refused)
{
    expect("a{k=\"\"} 1\na 2\n# TYPE s summary\ns_sum 1\ns_sum 2\ns_count 3\n",
           "untyped a{node=n} 1\nhistogram s{node=n} 1/3\nsum s_sum{node=n} 1/3\n"
           "total s_count{node=n} 3\n"
           "refused 2: line 2: a: an earlier line has the same name and labels\n");
}

TEST(a_bad_line_is_refused_with_its_cause_and_the_rest_count)
{
    static const char *const cases[][2] = {
        {"a", "a: expected labels, or a space and a value at the end of the line"},
        {"a.b 1", "not \".b 1\""},
        {"a-1", "not \"-1\""},
        {"a 1,5", "expected a number, not \"1,5\""},
        {"a 1 x", "expected a timestamp"},
        {"a 1 NaN", "timestamp is not finite"},
        {"a 1 2 3", "expected the end of the line, not \"3\""},
        {"a{b=1} 1", "expected a value in double quotes"},
        {"a{b=\"1\\\"} 1", "expected a closing quote"},
        {"a{b=\"1\" c=\"2\"} 1", "expected a comma or }"},
        {"a{\"b\"} 1", "expected ="},
        {"a{", "expected a name"},
        {"{b=\"1\"} 1", "it has no name"},
        {"a{b=\"1\",b=\"2\"} 1", "is given two values"},
        {"a{b=\"\xff\x1b\"} 1", "b=\\xff\\x1b"},
        {"# TYPE a meter", "\"meter\" is no type"},
        {"h 1", "a histogram's lines end in"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        char text[100];
        snprintf(text, sizeof text, "# TYPE h histogram\n%s\nz 1\n", cases[i][0]);
        assert_contains(read_in(&plain, text, 5, true), "untyped z{node=n} 1\nrefused 1: line 2: ");
        assert_contains(outcome, cases[i][1]);
    }
}

TEST(the_filter_goes_by_each_series_own_name)
{
    struct arena arena = {0};
    struct pattern only[2], skip[2];
    struct error error;
    assert_true(pattern_compile(&only[0], text_of("h*"), &arena, &error) &&
                pattern_compile(&only[1], text_of("s"), &arena, &error) &&
                pattern_compile(&skip[0], text_of("*_bucket"), &arena, &error) &&
                pattern_compile(&skip[1], text_of("*_count"), &arena, &error));
    const struct point_rules rules = {{only, skip, 2, 2}, plain.node, plain.exporter};
    expect_with(&rules,
                "# TYPE h histogram\nh_bucket{le=\"1\"} 1\nh_sum 2\nh_count 3\nother 1\nother{ 1\n"
                "# TYPE s summary\ns_sum 4\ns_count 5\n# TYPE t summary\nt_sum 1\nt_count 1\n",
                "histogram h{node=n} 2/3\nsum h_sum{node=n} 2/3\nhistogram s{node=n} 4/5\n");
    arena_free(&arena);
}

TEST(another_format_or_a_cut_counts_nothing)
{
    expect("<html>\n<body>Node Exporter</body>\n",
           "down: its answer is not Prometheus' text: line 1: expected a name, not \"<html>\"");
    assert_contains(read_in(&plain, "a 1\nb 12", 3, false), "down: its answer broke off");
    assert_string_equal(read_in(&plain, "a 1\n", 3, false), "untyped a{node=n} 1\n");
}

TEST(limits)
{
    char *text = must_zalloc((size_t)20 * POINTS_MAX), *end = text;
    sprintf(text, "# HELP a %0*d\na %0*d\nb 1\n", 70000, 0, 70000, 1);
    expect(text, "untyped b{node=n} 1\nrefused 1: line 2: a: it is longer than 65536 bytes\n");

    end += sprintf(end, "z 1\na{");
    for (int i = 0; i <= KEY_MAX_TAGS; i++)
        end += sprintf(end, "k%d=\"v\",", i);
    sprintf(end, "} 1\n");
    assert_contains(read_in(&plain, text, 9, true), "more than the limit of 64 tags");

    end = text;
    for (int i = 0; i < POINTS_MAX; i++)
        end += sprintf(end, "a%d 1\n", i);
    struct points points = {.rules = &plain};
    struct error error;
    assert_true(points_read(&points, text_of(text), &error));
    assert_false(points_read(&points, text_of("b 1\n"), &error));
    assert_contains(error.text, "more than 100000 series");
    points_free(&points);
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_type_gives_its_lines_their_kind),
        cmocka_unit_test(a_histogram_keeps_its_lines_and_gives_a_series_for_each_set_of_labels),
        cmocka_unit_test(only_a_quantile_may_be_nan),
        cmocka_unit_test(escapes_and_quoted_names),
        cmocka_unit_test(text_as_people_save_it),
        cmocka_unit_test(timestamps_in_either_unit),
        cmocka_unit_test(openmetrics),
        cmocka_unit_test(labels_give_way_to_the_nodes_tags),
        cmocka_unit_test(a_second_line_of_one_series_is_refused),
        cmocka_unit_test(a_bad_line_is_refused_with_its_cause_and_the_rest_count),
        cmocka_unit_test(the_filter_goes_by_each_series_own_name),
        cmocka_unit_test(another_format_or_a_cut_counts_nothing),
        cmocka_unit_test(limits),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}

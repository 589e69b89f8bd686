#include "daemon/graphite/parser/parser.h"
#include "tests/unit/core.h"
#include "tests/unit/fed.h"

static struct fed *fed;
static struct graphite graphite;
static struct graphite_sender sender;
static struct graphite_counts counts;

/* The copy has no room after it, for AddressSanitizer. */
static void send_lines(const char *lines)
{
    char *copy = must_copy(lines, strlen(lines));
    feed_begin(&fed->feed, "sender", fed->feed.delivery + 1);
    graphite_line_hooks.feed(&sender, (struct text){copy, strlen(lines)});
    free(copy);
}

static void begin_with(const char *lines)
{
    fed = fed_new(100);
    counts.lines = counts.without_value = 0;
    graphite_init(&graphite, &fed->feed, &counts);
    sender = (struct graphite_sender){.graphite = &graphite};
    send_lines(lines);
}

static void end(void)
{
    graphite_free(&graphite);
    fed_free(fed);
}

static void assert_gives(const char *line, const char *series, double value, double unix_seconds)
{
    begin_with(line);
    struct moments moments = fed_series(fed, series);
    if (moments.count.hi != 1 || moments.last != value || fed_time_of(moments) != unix_seconds ||
        fed_count_refused(fed) > 0)
        fail_msg("%s does not give %g in %s at %f", line, value, series, unix_seconds);
    end();
}

static void assert_refused(const char *line, reason_t reason, const char *message)
{
    begin_with(line);
    assert_int_equal(fed->intake.counts.scalar_samples, 0);
    assert_int_equal(fed_count_refused(fed), 1);
    assert_int_equal(fed->intake.refusals->reasons[reason].count, 1);
    assert_contains(fed->intake.refusals->reasons[reason].message, message);
    end();
}

TEST(a_line_is_a_path_with_tags_a_value_and_perhaps_a_time)
{
    assert_gives("h1.if-eth0.rx 0.500000 1799999990\r\n", "h1.if-eth0.rx", .5, FED_NOW - 10);
    assert_gives("\xef\xbb\xbf\r\n  a\t-1e3 \t 1799999990.25 \n\n", "a", -1000, FED_NOW - 9.75);
    assert_gives("a;z=1;url=/?q=2 +3 1799999990", "a{url=/?q=2,z=1}", 3, FED_NOW - 10);
    assert_gives("a 1", "a", 1, FED_NOW);
    assert_gives("a 1 N\r\n", "a", 1, FED_NOW);
    assert_gives("a 1 -1", "a", 1, FED_NOW);
    assert_gives("a 1 1900000000", "a", 1, FED_NOW);
}

TEST(nan_is_counted_and_is_neither_sample_nor_fault)
{
    begin_with("a nan 1799999990\na -nan\na NaN N\na 1\n");
    assert_double_is(fed_series(fed, "a").count.hi, 1);
    assert_int_equal(counts.lines, 4);
    assert_int_equal(counts.without_value, 3);
    assert_int_equal(fed_count_refused(fed), 0);
    end();
}

TEST(equal_lines_all_count)
{
    begin_with("a 1 1799999990\n");
    send_lines("a 1 1799999990\n");
    assert_double_is(fed_series(fed, "a").count.hi, 2);
    end();
}

TEST(a_bad_line_is_refused_with_its_cause)
{
    reason_t malformed = REASON(MALFORMED_LINE);
    assert_refused("a:1|c\r\n", malformed, "\"a:1|c\": it is not PATH VALUE TIMESTAMP");
    assert_refused("a b 1 1799999990", malformed, "not PATH VALUE");
    assert_refused("a 1\rb 2\r", malformed, "a CR with no LF");
    assert_refused("a 1,5 1799999990", malformed, "the value \"1,5\" is no number");
    assert_refused("a 1 today", malformed, "the timestamp \"today\" is no number");
    assert_refused("a 1 1799999990000", malformed, "centuries ahead: Graphite counts seconds");
    assert_refused("a 1 0", malformed, "before 1973");
    assert_refused("a inf", REASON(NOT_FINITE), "a");
    assert_refused("a;k 1", REASON(BAD_KEY), "the tag \"k\" of \"a\" has no value");
    assert_refused(";k=v 1", REASON(BAD_KEY), "name is empty");

    static char line[LINE_MAX_BYTES + 2];
    char *at = stpcpy(line, "a");
    for (int i = 0; i < 100; i++)
        at += sprintf(at, ";k%d=1", i);
    stpcpy(at, " 1");
    assert_refused(line, REASON(TOO_MANY_TAGS), "64 tags");
    memset(line, 'a', sizeof line - 1);
    assert_refused(line, REASON(LINE_TOO_LONG), "64 KiB");
}

TEST(a_last_line_that_is_cut_anywhere_gives_no_wrong_sample)
{
    char last[] = "a 1234 1799999990";
    for (size_t size = strlen(last); size > 0; last[--size] = '\0') {
        bool is_whole = size == sizeof last - 1;
        begin_with("a 1234 1799999980\n\n");
        send_lines(last);
        assert_int_equal(fed_count_refused(fed), !is_whole);
        assert_int_equal(fed->intake.counts.scalar_samples, 1 + is_whole);
        end();
    }
    begin_with("a 1 1799999980\na 2\na 4");
    assert_int_equal(fed->intake.counts.scalar_samples, 3);
    end();
}

TEST(a_timestamp_that_is_cut_on_either_side_is_not_old)
{
    const char *text = "a 1 1700000000\nb 2\nb nan N\nb 1799999990 1799999990\r\n";
    for (size_t from = 0; from < strlen(text); from++)
        for (size_t to = from; to <= strlen(text); to++)
            assert_int_equal(graphite_has_dated((struct text){text + from, to - from}, 1700000001),
                             from == 0 && to >= 15);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_is_a_path_with_tags_a_value_and_perhaps_a_time),
        cmocka_unit_test(nan_is_counted_and_is_neither_sample_nor_fault),
        cmocka_unit_test(equal_lines_all_count),
        cmocka_unit_test(a_bad_line_is_refused_with_its_cause),
        cmocka_unit_test(a_last_line_that_is_cut_anywhere_gives_no_wrong_sample),
        cmocka_unit_test(a_timestamp_that_is_cut_on_either_side_is_not_old),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}

#include "daemon/influx/parser/parser.h"
#include "daemon/influx/parser/query.h"
#include "daemon/intake/feed_retries.h"
#include "tests/unit/core.h"
#include "tests/unit/fed.h"

static struct fed *fed;
static struct influx influx;

static const struct influx_precision *precision(const char *name)
{
    return influx_precision_find(name, &(struct error){0});
}

static void begin(size_t max_series)
{
    fed = fed_new(max_series);
    influx_init(&influx, &fed->feed);
}

static void end(void)
{
    influx_free(&influx);
    fed_free(fed);
}

/* As a request of its own. The copy has no room after it, for AddressSanitizer. */
static uint64_t write_in(const char *unit, const char *lines)
{
    char *copy = must_copy(lines, strlen(lines));
    feed_begin(&fed->feed, "sender", fed->feed.delivery + 1);
    uint64_t strings = influx_feed(&influx, (struct text){copy, strlen(lines)}, precision(unit));
    free(copy);
    return strings;
}

static double count_of(const char *series)
{
    return fed_series(fed, series).count.hi;
}

static void assert_gives(const char *line, const char *series, double value)
{
    begin(100);
    write_in("s", line);
    struct moments moments = fed_series(fed, series);
    if (moments.count.hi != 1 || moments.last != value || fed->sealed.keys.count != 1 ||
        fed_count_refused(fed) > 0)
        fail_msg("%s does not give only %g in %s", line, value, series);
    end();
}

/* The lines on both sides of it still count. */
static void assert_refused(const char *unit, const char *line, reason_t reason, const char *message)
{
    char *lines;
    assert_true(asprintf(&lines, "ok v=1\n%s\nok v=2,s=\"x\"\n", line) > 0);
    begin(100);
    write_in(unit, lines);
    if (count_of("ok.v") != 2 || fed->sealed.keys.count != 1 || fed_count_refused(fed) != 1 ||
        fed->intake.refusals->reasons[reason].count != 1)
        fail_msg("%.99s is not refused alone, for the reason %d", line, reason);
    assert_contains(fed->intake.refusals->reasons[reason].message, message);
    end();
    free(lines);
}

TEST(values_are_numbers_integers_or_booleans)
{
    static const struct {
        const char *line;
        double value;
    } cases[] = {
        {"m v=1.5", 1.5},
        {"m v=-1e3", -1000},
        {"m v=1.E+2", 100},
        {"m v=.5", .5},
        {"m v=-7i", -7},
        {"m v=7u", 7},
        {"m v=18446744073709551615u", 0x1p64},
        {"m v=-9223372036854775808i", -0x1p63},
        {"m v=t", 1},
        {"m v=T", 1},
        {"m v=true", 1},
        {"m v=True", 1},
        {"m v=TRUE", 1},
        {"m v=f", 0},
        {"m v=F", 0},
        {"m v=false", 0},
        {"m v=False", 0},
        {"m v=FALSE", 0},
    };
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_gives(cases[i].line, "m.v", cases[i].value);
}

TEST(a_number_of_any_length_is_the_nearest_double)
{
    struct influx_line line = {0};
    for (uint64_t seed = 0, random = 0; seed < 20000; seed++) {
        char text[32] = "m v=", *number = text + strlen(text), *at = number;
        uint32_t digits = 1 + random_below(&random, 19), point = 1 + random_below(&random, 24);
        for (uint32_t i = 1; i <= digits; i++) {
            *at++ = (char)('0' + random_below(&random, 10));
            if (i == point)
                *at++ = '.';
        }
        *at = point > digits && seed % 2 ? 'i' : '\0';
        struct text rest = text_of(text);
        assert_true(influx_line_take(&line, &rest, precision("s"), &(struct error){0}));
        assert_double_is(line.fields.at[0].value, strtod(number, NULL));
    }
    influx_line_free(&line);
}

TEST(escapes_are_those_of_influxdb)
{
    assert_gives("m,b=2,a=1 v=1", "m.v{a=1,b=2}", 1);
    assert_gives("a\\ b\\,c=d,k\\ \\,=x\\ \\,\\=y f\\ \\,\\==1", "a b,c=d.f ,={k ,=x ,=y}", 1);
    assert_gives("m,dir=C:\\tmp,share=\\\\h v=1", "m.v{dir=C:\\tmp,share=\\\\h}", 1);
    assert_gives("m,a=x\\\\ ,b=2 v=1", "m.v{a=x\\ ,b=2}",
                 1); /* Python's way to end in a backslash */
    assert_gives("\"m\",\"k\"=\"x,url=/?a=b \"v\"=1", "\"m\".\"v\"{\"k\"=\"x,url=/?a=b}", 1);
    assert_gives("größe,ort=東京 wert=1", "größe.wert{ort=東京}", 1);
}

TEST(blanks_comments_and_line_ends_change_nothing)
{
    assert_gives("\xef\xbb\xbf# a comment with \" a quote\r\n\r\n \t m  v=1  1799999990 \t\r\n\n",
                 "m.v", 1);
    assert_gives(" m v=true\r\n  #m v=2", "m.v", 1);
    assert_gives("m v=1i,s=\"x\"\r", "m.v", 1);
}

TEST(strings_are_counted_and_their_text_is_no_line)
{
    begin(100);
    assert_int_equal(
        write_in("s", "m a=\"x y,b=1\\\"\nm v=9\n\\\\\",v=1,b=\"\" 1799999990\nonly s=\"#\""), 3);
    assert_double_is(fed_series(fed, "m.v").sum.hi, 1);
    assert_int_equal(fed->sealed.keys.count, 1);
    assert_int_equal(fed_count_refused(fed), 0);
    end();
    assert_refused("s", "m v=bad,s=\"\nok v=9\n\"", REASON(MALFORMED_LINE), "has \"bad\"");
}

TEST(a_bad_line_is_refused_with_its_cause)
{
    static const char *const malformed[][2] = {
        {"m", "unable to parse \"m\": it has no field"},
        {"m,a=1 ", "has no field"},
        {"t:1|ms", "has no field"},
        {"m 1", "\"1\" is not FIELD=VALUE"},
        {"m,city=New York v=1", "needs a backslash"},
        {"m v=1,", "is not FIELD=VALUE"},
        {"m =1", "has no name"},
        {"m v=", "has \"\""},
        {"m v=up", "no number, boolean or quoted"},
        {"m v=1.5i", "has \"1.5i\""},
        {"m v=-1u", "has \"-1u\""},
        {"m v=1ii", "has \"1ii\""},
        {"m v=1,5", "\"5\" is not FIELD=VALUE"},
        {"m v=1,s=\"open", "does not end in a quote"},
        {"m s=\"a\"b", "does not end in a quote"},
        {"m v=1 w=2", "\"w=2\" follows the fields"},
        {"m v=1 1799999990 1", "is no timestamp"},
        {"m v=1\rm v=2", "a CR with no LF"},
        {"# note\rm v=2", "a CR with no LF"},
        {"m v=1 nan", "is no timestamp"},
    };
    for (size_t i = 0; i < LENGTH(malformed); i++)
        assert_refused("s", malformed[i][0], REASON(MALFORMED_LINE), malformed[i][1]);
    assert_refused("s", ",a=1 v=1", REASON(BAD_KEY), "has no measurement");
    assert_refused("s", "m,a= v=1", REASON(BAD_KEY), "the tag \"a\" of \"m.v\" has no value");
    assert_refused("s", "m,a v=1", REASON(BAD_KEY), "has no value");
    assert_refused("s", "m,a=1,a=2 v=1", REASON(BAD_KEY), "two values");
    assert_refused("s", "m\xff v=1", REASON(BAD_KEY), "UTF-8");
    assert_refused("s", "m v=nan", REASON(NOT_FINITE), "m.v");
    assert_refused("s", "m v=1e101 1799999990", REASON(VALUE_TOO_LARGE), "m.v");
}

static const char *numbered(const char *start, const char *format, int count, const char *rest)
{
    static char line[1 << 18];
    char *at = stpcpy(line, start);
    for (int i = 0; i < count; i++)
        at += sprintf(at, format, i);
    stpcpy(at, rest);
    return line;
}

TEST(limits_are_named)
{
    assert_refused("s", numbered("m", ",k%d=1", 200, " v=1"), REASON(TOO_MANY_TAGS), "64 tags");
    assert_refused("s", numbered("m", "%04d", 200, " v=1"), REASON(KEY_TOO_LONG), "512");
    assert_refused("s", numbered("m,k=", "%04d", 1500, " v=1"), REASON(KEY_TOO_LONG), "4096");
    assert_refused("s", numbered("m,k=", "%04d", 3000, " v=1"), REASON(KEY_TOO_LONG), "4096");
    assert_refused("s", numbered("m v=1", ",f%d=1", INFLUX_MAX_FIELDS, ""), REASON(LINE_TOO_LONG),
                   "10000 fields");
    begin(2 * INFLUX_MAX_FIELDS);
    write_in("s", numbered("m v=1", ",f%d=1", INFLUX_MAX_FIELDS - 1, ""));
    assert_int_equal(fed->intake.counts.scalar_samples, INFLUX_MAX_FIELDS);
    end();
}

TEST(every_precision_gives_the_same_time)
{
    static const char *const cases[][2] = {
        {NULL, "1799996400000000000"},
        {"", "1799996400000000000"},
        {"n", "1799996400000000000"},
        {"ns", "1799996400000000000"},
        {"u", "1799996400000000"},
        {"us", "1799996400000000"},
        {"µ", "1799996400000000"},
        {"ms", "1799996400000"},
        {"s", "1799996400"},
        {"m", "29999940"},
        {"h", "499999"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        begin(100);
        write_in(cases[i][0], numbered("m v=1 ", "", 0, cases[i][1]));
        assert_double_is(count_of("m.v"), 1);
        assert_double_is(fed_time_of(fed_series(fed, "m.v")), FED_NOW - 3600);
        end();
    }
    assert_null(precision("sec"));
}

TEST(a_timestamp_in_another_unit_is_told_which_would_fit)
{
    reason_t reason = REASON(MALFORMED_LINE);
    assert_refused(
        "", "m v=1 1799999990", reason,
        "precision=ns the timestamp 1799999990 is before 1973: it would fit precision=s");
    assert_refused("n", "m v=1 1799999990000", reason, "would fit precision=ms");
    assert_refused("ns", "m v=1 1799999990000000", reason, "would fit precision=us");
    assert_refused("s", "m v=1 1799999990000000000", reason,
                   "centuries ahead: it would fit precision=ns");
    assert_refused("s", "m v=1 0", reason, "check the sender's clock");
    assert_refused("s", "m v=1 -5", reason, "before 1973");
    begin(100);
    write_in("s", "m v=1 1799999990");
    write_in("ms", "m v=2 1799999990");
    assert_double_is(count_of("m.v"), 1);
    end();
}

TEST(a_retry_counts_once_if_it_is_dated)
{
    begin(100);
    for (int i = 0; i < 3; i++)
        write_in("s", "m a=1,b=2 1799999990\nm a=1,b=2 1799999990\nm c=1\n");
    write_in(
        "s",
        "m a=1,b=2 1799999990\r\nm a=2 1799999990\nm a=1 1799999991\nm,k=v a=1,b=2 1799999990");
    assert_double_is(count_of("m.a"), 4);
    assert_double_is(count_of("m.b"), 2);
    assert_double_is(count_of("m.c"), 3);
    assert_double_is(count_of("m.a{k=v}"), 1);
    end();
}

TEST(a_line_that_found_no_room_is_no_repeat_when_it_comes_again)
{
    begin(1);
    const char *lines = "a v=1 1799999990\nb v=1 1799999990\n";
    write_in("s", lines);
    write_in("s", lines);
    assert_int_equal(fed->intake.refusals->reasons[REASON(SERIES_LIMIT)].count, 2);
    assert_int_equal(influx.points.cache.count, 1);
    fed->snapshot.max_series = 100;
    write_in("s", lines);
    assert_double_is(count_of("a.v"), 1);
    assert_double_is(count_of("b.v"), 1);
    end();
}

TEST(a_field_that_found_no_room_counts_once_when_its_line_comes_again)
{
    begin(1);
    const char *line = "m a=1,b=2 1799999990\n";
    write_in("s", line);
    write_in("s", line);
    assert_int_equal(fed_count_refused(fed), 2);
    fed->snapshot.max_series = 100;
    write_in("s", line);
    write_in("s", line);
    assert_double_is(count_of("m.a"), 1);
    assert_double_is(count_of("m.b"), 1);
    end();
}

TEST(a_field_is_refused_at_each_try)
{
    begin(100);
    for (uint64_t tries = 1; tries <= 4; tries++) {
        write_in("s", "m a=1,b=1e300,a=1e300 1799999990\n");
        assert_int_equal(fed_count_refused(fed), 2 * tries);
    }
    assert_double_is(count_of("m.a"), 1);
    end();
}

/* Writes so many different lines, of which a node must remember all. */
static void write_many(const char *name, int first, int count)
{
    VEC(char) lines = {0};
    for (int i = first; i < first + count; i++) {
        char line[64];
        vec_append(&lines, line, (size_t)sprintf(line, "%s v=%d 1799999990\n", name, i));
    }
    vec_push(&lines, '\0');
    write_in("s", lines.at);
    vec_free(&lines);
}

TEST(a_refusal_is_remembered_for_as_long_as_its_line)
{
    begin(2);
    const char *line = "m a=1,b=2 1799999990\n";
    write_many("other", 0, 1);
    for (int i = 0; i < 4; i++) {
        write_in("s", line);
        write_many("other", i * REPEATS_POINTS, REPEATS_POINTS - 2);
    }
    fed->snapshot.max_series = 100;
    write_in("s", line);
    assert_double_is(count_of("m.a"), 1);
    assert_double_is(count_of("m.b"), 1);
    end();
}

static struct cow cow;

/* Only the feed learns of the delete, so count_of still has what came before. */
static void end_round_with_delete(const char *pattern)
{
    Welford__Delete request = WELFORD__DELETE__INIT;
    request.pattern = text_to_bytes(text_of(pattern));
    uint8_t packed[64];
    size_t size = welford__delete__pack(&request, packed);
    deletes_add(&cow, &fed->snapshot.deletes, 0, (struct text){(const char *)packed, size});
    fed->snapshot.epoch++;
    feed_end_round(&fed->feed);
}

TEST(what_is_sent_anew_takes_no_more_memory_and_counts_once)
{
    begin(100);
    for (int deletes = 0; deletes < 3; deletes++) {
        for (int tries = 0; tries < 2; tries++) {
            write_in("s", "m gone=1,kept=1 1799999990\nm gone=1,kept=1 1799999990\n");
            write_many("gone", 0, REPEATS_POINTS - 1);
        }
        assert_double_is(count_of("gone.v"), (deletes + 1) * (REPEATS_POINTS - 1));
        assert_double_is(count_of("m.gone"), (deletes + 1) * 2);
        assert_double_is(count_of("m.kept"), 2);
        feed_begin_round(&fed->feed);
        end_round_with_delete("*gone*");
    }
    deletes_clear(&cow, &fed->snapshot.deletes);
    end();
}

TEST(an_expired_field_that_is_refused_on_a_retry_counts_again_only_after_its_own_delete)
{
    for (int is_deleted = 0; is_deleted < 2; is_deleted++) {
        begin(100);
        const char *line = "m a=1,b=2 1799999990";
        write_in("s", line);
        influx_free(&influx);
        influx_init(&influx, &fed->feed);
        fed_seal(fed);
        feed_begin_round(&fed->feed);
        end_round_with_delete(is_deleted ? "m.b" : "other");
        fed->snapshot.max_series = 1;
        write_in("s", line);
        assert_int_equal(fed_count_refused(fed), 1);
        fed->snapshot.max_series = 100;
        write_in("s", line);
        assert_double_is(count_of("m.a"), 1);
        assert_double_is(count_of("m.b"), 1 + is_deleted);
        deletes_clear(&cow, &fed->snapshot.deletes);
        end();
    }
}

TEST(a_point_that_outlives_a_delete_is_still_a_retry)
{
    for (uint64_t missed_epochs = 0; missed_epochs < 2; missed_epochs++) {
        begin(100);
        write_in("s", "m early=1 1799999990");
        feed_begin_round(&fed->feed);
        write_in("s", "m late=1 1799999990");
        fed->snapshot.epoch += missed_epochs;
        end_round_with_delete("m.*");
        write_in("s", "m early=1 1799999990\nm late=1 1799999990");
        assert_double_is(count_of("m.early"), missed_epochs ? 1 : 2);
        assert_double_is(count_of("m.late"), 1);
        deletes_clear(&cow, &fed->snapshot.deletes);
        end();
    }
}

TEST(a_point_that_is_sent_anew_and_outlives_a_second_delete_is_a_retry_after_a_restart)
{
    begin(100);
    fed->memory.is_stored = true;
    for (int deletes = 0; deletes < 2; deletes++) {
        feed_begin_round(&fed->feed);
        write_in("s", "m v=1 1799999990");
        if (deletes == 0)
            feed_begin_round(&fed->feed);
        end_round_with_delete("m.*");
    }
    struct pieces points = {0};
    assert_int_equal(fed->intake.feed_marks.points.count, 3);
    feed_marks_encode(&fed->intake.feed_marks, NULL, &points);
    repeats_free(&fed->memory.repeats);
    feed_memory_restore(&fed->memory, points.at[0]);
    pieces_release(&points);
    write_in("s", "m v=1 1799999990");
    assert_double_is(count_of("m.v"), 2);
    deletes_clear(&cow, &fed->snapshot.deletes);
    end();
}

TEST(a_slice_never_ends_in_a_string)
{
    const char *text = "a v=1\nb s=\"1\n2\n3\",t=\"\n\"\nc v=1\nd s=\"open\ne v=1";
    begin(100);
    for (size_t size = 0; size <= strlen(text); size++) {
        size_t expected = size < 6 ? 6 : size < 24 ? 24 : size < 30 ? 30 : size < 40 ? 40 : 45;
        assert_int_equal(influx_slice(&influx, text_of(text), size).size, expected);
    }
    end();
}

TEST(only_a_sample_can_be_old)
{
    begin(100);
    struct text lines = text_of("m v=1\nm s=\"x\" 1500000000\nm v=1 5\nm v=1 1700000000");
    assert_false(influx_has_dated(&influx, lines, precision("s"), 1700000000));
    assert_true(influx_has_dated(&influx, lines, precision("s"), 1700000001));
    end();
}

TEST(only_create_database_is_answered)
{
    assert_true(influx_query_only_creates_database("CREATE DATABASE \"telegraf\""));
    assert_true(
        influx_query_only_creates_database(" create\tdatabase \"a;\\\"b;\" WITH DURATION 1d; \n"));
    assert_false(influx_query_only_creates_database("CREATE DATABASE d; SELECT * FROM m"));
    assert_false(influx_query_only_creates_database("CREATE DATABASES"));
    assert_false(influx_query_only_creates_database("CREATE USER u WITH PASSWORD 'p'"));
    assert_false(influx_query_only_creates_database(""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_numbers_integers_or_booleans),
        cmocka_unit_test(a_number_of_any_length_is_the_nearest_double),
        cmocka_unit_test(escapes_are_those_of_influxdb),
        cmocka_unit_test(blanks_comments_and_line_ends_change_nothing),
        cmocka_unit_test(strings_are_counted_and_their_text_is_no_line),
        cmocka_unit_test(a_bad_line_is_refused_with_its_cause),
        cmocka_unit_test(limits_are_named),
        cmocka_unit_test(every_precision_gives_the_same_time),
        cmocka_unit_test(a_timestamp_in_another_unit_is_told_which_would_fit),
        cmocka_unit_test(a_retry_counts_once_if_it_is_dated),
        cmocka_unit_test(a_line_that_found_no_room_is_no_repeat_when_it_comes_again),
        cmocka_unit_test(a_field_that_found_no_room_counts_once_when_its_line_comes_again),
        cmocka_unit_test(a_field_is_refused_at_each_try),
        cmocka_unit_test(a_refusal_is_remembered_for_as_long_as_its_line),
        cmocka_unit_test(what_is_sent_anew_takes_no_more_memory_and_counts_once),
        cmocka_unit_test(
            an_expired_field_that_is_refused_on_a_retry_counts_again_only_after_its_own_delete),
        cmocka_unit_test(a_point_that_outlives_a_delete_is_still_a_retry),
        cmocka_unit_test(
            a_point_that_is_sent_anew_and_outlives_a_second_delete_is_a_retry_after_a_restart),
        cmocka_unit_test(a_slice_never_ends_in_a_string),
        cmocka_unit_test(only_a_sample_can_be_old),
        cmocka_unit_test(only_create_database_is_answered),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}

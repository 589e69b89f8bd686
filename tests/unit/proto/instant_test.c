#include "proto/instant.h"

#include <stdlib.h>
#include <time.h>

#include "proto/json.h"
#include "tests/unit/unit.h"

/* Rules in place of names, so that the tests need no database of zones. */
#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"
#define HAVANA "CST5CDT,M3.2.0/0,M11.1.0/1"
#define LORD_HOWE "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0"

static int64_t now_ms;
static enum instant_source source;

static void live_in(const char *zone, const char *now_utc)
{
    struct tm parts = {0};
    setenv("TZ", zone, 1);
    tzset();
    assert_non_null(strptime(now_utc, "%F %R", &parts));
    now_ms = timegm(&parts) * 1000;
    source = INSTANT_TYPED;
}

static bool parse(const char *from, const char *to, Welford__Query *query, struct error *error)
{
    return instant_parse_span(from ? text_of(from) : (struct text){0},
                              to ? text_of(to) : (struct text){0}, source, now_ms, query, error);
}

/* `expected` is the time in UTC, without the zeros at its end. */
static void assert_utc(int64_t unix_ms, const char *expected)
{
    char full[] = "0000-00-00T00:00:00.000Z";
    if (!expected) {
        assert_int_equal(unix_ms, 0);
        return;
    }
    memcpy(full, expected, strnlen(expected, sizeof full - 1));
    assert_string_equal(json_format_time(unix_ms, (char[JSON_TIME_SIZE]){0}), full);
}

static void assert_span(const char *from, const char *to, const char *from_utc, const char *to_utc)
{
    Welford__Query query = WELFORD__QUERY__INIT;
    struct error error;
    if (!parse(from, to, &query, &error))
        fail_msg("%s", error.text);
    assert_utc(query.from_unix_ms, from_utc);
    assert_utc(query.to_unix_ms, to_utc);
}

static void assert_time(const char *text, const char *utc)
{
    assert_span(text, NULL, utc, NULL);
    assert_span(NULL, text, NULL, utc);
}

static void assert_refused(const char *from, const char *to, const char *why)
{
    Welford__Query query = WELFORD__QUERY__INIT;
    struct error error;
    if (parse(from, to, &query, &error))
        fail_msg("\"%s\" is taken", from ? from : to);
    assert_int_equal(error.reason, REASON(BAD_REQUEST));
    assert_contains(error.text, why);
}

TEST(rfc_3339_is_read_in_each_spelling)
{
    live_in(BERLIN, "2027-01-02 12:00");
    const char *spellings[] = {
        "2027-01-02T02:00:00Z",       "2027-01-02t02:00:00z",      "2027-01-02 02:00:00Z",
        "2027-01-02T02:00Z",          "2027-01-02 02:00:00 UTC",   "2027-01-02T07:30:00+05:30",
        "2027-01-01T18:00:00-08:00",  "2027-01-02 03:00:00 +0100", "2027-01-02 03:00:00+01",
        "2027-01-02T02:00:00-00:00",  "2027-01-02T01:59:60Z",      "@1798855200",
        " 2027-01-02  02:00:00Z\r\n", "\xef\xbb\xbf@1798855200"};
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++)
        assert_time(spellings[i], "2027-01-02T02");
    assert_time("2027-01-02T02:00:00.5Z", "2027-01-02T02:00:00.500");
    assert_time("2027-01-02T03:00:00,012999999+01:00", "2027-01-02T02:00:00.012");
    assert_time("1970-01-01T00:00:00Z", "1970-01-01T00:00:00.001");
}

TEST(a_time_with_no_zone_is_local)
{
    live_in(BERLIN, "2027-01-01 23:30"); /* already the 2nd there */
    assert_time("2027-01-01 02:00", "2027-01-01T01");
    assert_time("2026-07-01T2:00:30", "2026-07-01T00:00:30");
    assert_time("2024-02-29", "2024-02-28T23");
    assert_time("today", "2027-01-01T23");
    assert_time("Yesterday 02:00", "2027-01-01T01");
    assert_time("today UTC", "2027-01-01");
    assert_time("yesterday 02:00Z", "2026-12-31T02");
    assert_time("now", "2027-01-01T23:30");
    assert_time("1h30m ago", "2027-01-01T22");
    assert_time("2 Days ago", "2026-12-30T23:30");
    assert_time("1 minute ago", "2027-01-01T23:29");
    assert_time("2 weeks ago", "2026-12-18T23:30");
}

TEST(a_time_of_day_is_the_latest_that_has_come)
{
    live_in(BERLIN, "2027-01-02 13:00");
    assert_time("13:59", "2027-01-02T12:59");
    assert_time("14:00", "2027-01-02T13");
    assert_time("14:01", "2027-01-01T13:01");
    assert_time("13:30Z", "2027-01-01T13:30");
}

TEST(two_times_of_day_make_one_span_at_any_hour)
{
    live_in("UTC", "2027-01-02 13:00");
    assert_span("14:00", "15:00", "2027-01-01T14", "2027-01-01T15");
    assert_span("23:00", "01:00", "2027-01-01T23", "2027-01-02T01");
    live_in("UTC", "2027-01-02 14:30");
    assert_span("14:00", "15:00", "2027-01-02T14", "2027-01-02T15");
    live_in("UTC", "2027-01-02 23:30");
    assert_span("14:00", "15:00", "2027-01-02T14", "2027-01-02T15");
    assert_span("23:00", "01:00", "2027-01-02T23", "2027-01-03T01");
    assert_span("yesterday 02:00", "03:00", "2027-01-01T02", "2027-01-01T03");
    assert_span("02:00", "2026-12-24 03:00", "2026-12-24T02", "2026-12-24T03");
    assert_span("23:45", "2028-01-01", "2027-01-01T23:45", "2028-01-01");
}

TEST(a_time_that_the_clocks_skip_or_repeat_is_refused)
{
    live_in(BERLIN, "2027-03-28 10:00");
    assert_refused("02:30", NULL, "--from: \"02:30\" does not exist on 2027-03-28");
    assert_refused("01:00", "02:00", "--to: \"02:00\" does not exist on 2027-03-28");
    assert_span("01:59", "03:00", "2027-03-28T00:59", "2027-03-28T01");
    assert_time("yesterday 12:00", "2027-03-27T11");
    assert_refused("2026-10-25 02:30", NULL,
                   "\"2026-10-25 02:30:00 +02:00\" or \"2026-10-25 02:30:00 +01:00\"");
    assert_time("2026-10-25 02:30:00 +02:00", "2026-10-25T00:30");
    assert_span("2026-10-25 01:59", "03:00", "2026-10-24T23:59", "2026-10-25T02");
    live_in(BERLIN, "2026-10-25 01:15"); /* the second 02:15 */
    assert_refused("02:30", NULL, "comes twice");
    live_in(LORD_HOWE, "2027-01-01 00:00");
    assert_refused("2026-10-04 02:29", NULL, "does not exist");
    assert_time("2026-10-04 02:30", "2026-10-03T15:30");
}

TEST(a_day_begins_once_where_the_clocks_change_at_midnight)
{
    live_in(HAVANA, "2027-01-01 00:00");
    assert_time("2026-03-08", "2026-03-08T05");
    assert_time("2026-11-01", "2026-11-01T04");
}

TEST(a_bad_time_is_refused_with_its_cause)
{
    live_in(BERLIN, "2027-01-02 12:00");
    const char *cases[][2] = {
        {"2026-02-29", "month 2 of 2026 has no day 29"},
        {"2026-04-00", "has no day 0"},
        {"2026-31-12", "has the month 31"},
        {"1969-12-31", "before 1970"},
        {"01/02/2027", "ambiguous"},
        {"1.2.27 14:00", "ambiguous"},
        {"24:00", "no time of day"},
        {"12:60", "no time of day"},
        {"12:00:60", "no time of day"},
        {"12:00:001", "is not a time"},
        {"2026-01-112:00", "is not a time"},
        {"02:00-03:00", "is not one time"},
        {"2027-01-01-03", "is not one time"},
        {"2027-01-01 02:00 03:00", "no + or -"},
        {"2027-01-01T02:00+24:00", "no offset"},
        {"2027-01-01 02:00 CET", "is not a time"},
        {"1798855200", "put @ before"},
        {"@1798855200000", "seconds since 1970"},
        {"@nan", "seconds since 1970"},
        {"3h", "write \"3h ago\""},
        {"3 months ago", "not a duration"},
        {"3 ago", "not a duration"},
        {"1M ago", "minutes or months"},
        {"-3h ago", "not a duration"},
        {"", "is not a time"},
        {"Z", "is not a time"},
        {"now\x1b[2J", "\"now\\x1b[2J\" is not a time"},
        {"today 14:00", "--from is in the future: 2027-01-02 14:00:00 +01:00"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_refused(cases[i][0], NULL, cases[i][1]);
    assert_refused("1h ago", "2h ago", "11:00:00 +01:00 is not after 2027-01-02 12:00:00 +01:00");
    assert_refused("10:00", "10:00", "--to must be after --from");
}

TEST(a_window_may_have_an_end_but_no_start)
{
    live_in("UTC", "2027-01-02 12:00");
    Welford__Query query = {.window_ms = 1000};
    struct error error;
    assert_true(parse(NULL, "02:00", &query, &error));
    assert_false(parse("02:00", NULL, &query, &error));
    assert_string_equal(error.text, "give --from or --window, not both");
}

TEST(a_url_never_gets_the_zone_of_the_node)
{
    live_in(BERLIN, "2027-01-02 12:00");
    source = INSTANT_IN_URL;
    assert_time("2027-01-02T07:30:00 05:30", "2027-01-02T02");
    assert_time("2027-01-02 07:30:00  05:30", "2027-01-02T02");
    assert_time("3h ago", "2027-01-02T09");
    assert_span("02:00Z", "03:00Z", "2027-01-02T02", "2027-01-02T03");
    assert_refused("2027-01-02 01:00", NULL, "parameter from: \"2027-01-02 01:00\" names no time");
    assert_refused(NULL, "today", "names no time zone");
    assert_refused("today 14:00Z", NULL, "2027-01-02 14:00:00 UTC");
}

TEST(a_span_is_written_with_what_its_ends_share_once)
{
    char text[SPAN_TEXT_SIZE];
    live_in(BERLIN, "2026-10-24 23:00");
    assert_string_equal(instant_format_span(now_ms, now_ms + 3600999, text),
                        "2026-10-25 01:00:00 to 02:00:00 +02:00");
    assert_string_equal(instant_format_span(now_ms - 7200000, now_ms + 7200000, text),
                        "2026-10-24 23:00:00 +02:00 to 2026-10-25 02:00:00 +01:00");
    live_in("NST3:30", "2027-01-02 12:00");
    assert_string_equal(instant_format(now_ms, text), "2027-01-02 08:30:00 -03:30");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rfc_3339_is_read_in_each_spelling),
        cmocka_unit_test(a_time_with_no_zone_is_local),
        cmocka_unit_test(a_time_of_day_is_the_latest_that_has_come),
        cmocka_unit_test(two_times_of_day_make_one_span_at_any_hour),
        cmocka_unit_test(a_time_that_the_clocks_skip_or_repeat_is_refused),
        cmocka_unit_test(a_day_begins_once_where_the_clocks_change_at_midnight),
        cmocka_unit_test(a_bad_time_is_refused_with_its_cause),
        cmocka_unit_test(a_window_may_have_an_end_but_no_start),
        cmocka_unit_test(a_url_never_gets_the_zone_of_the_node),
        cmocka_unit_test(a_span_is_written_with_what_its_ends_share_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

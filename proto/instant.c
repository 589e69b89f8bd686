#include "proto/instant.h"

#include <ctype.h>
#include <math.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "proto/date.h"
#include "proto/duration.h"
#include "proto/number.h"

#define DAY_SECONDS 86400
#define LAST_UNIX_SECOND 253402300799.0 /* of the year 9999 */
/* A span may begin this far ahead, since the clocks of two hosts differ. */
#define SKEW_MS 60000

#define refuse(text, format, ...)                                                                  \
    error_set(error, REASON(BAD_REQUEST), "\"%s\" " format, TEXT_EXCERPT(text), ##__VA_ARGS__)

/* ---- Writing ---- */

struct local_text {
    char date[16], clock[16], zone[16];
};

static time_t seconds_of(int64_t unix_ms)
{
    return unix_ms / 1000 - (unix_ms % 1000 < 0);
}

static struct local_text describe(int64_t unix_ms)
{
    struct local_text text = {.zone = "UTC"};
    struct tm parts = {0};
    localtime_r(&(time_t){seconds_of(unix_ms)}, &parts);
    strftime(text.date, sizeof text.date, "%F", &parts);
    strftime(text.clock, sizeof text.clock, "%T", &parts);
    int minutes = abs((int)parts.tm_gmtoff) / 60;
    if (minutes != 0)
        snprintf(text.zone, sizeof text.zone, "%c%02d:%02d", parts.tm_gmtoff < 0 ? '-' : '+',
                 minutes / 60, minutes % 60);
    return text;
}

const char *instant_format(int64_t unix_ms, char out[INSTANT_TEXT_SIZE])
{
    struct local_text text = describe(unix_ms);
    snprintf(out, INSTANT_TEXT_SIZE, "%s %s %s", text.date, text.clock, text.zone);
    return out;
}

const char *instant_format_span(int64_t from_unix_ms, int64_t to_unix_ms, char out[SPAN_TEXT_SIZE])
{
    struct local_text from = describe(from_unix_ms), to = describe(to_unix_ms);
    bool same_zone = strcmp(from.zone, to.zone) == 0, same_day = strcmp(from.date, to.date) == 0;
    snprintf(out, SPAN_TEXT_SIZE, "%s %s%s%s to %s%s%s %s", from.date, from.clock,
             same_zone ? "" : " ", same_zone ? "" : from.zone, same_day ? "" : to.date,
             same_day ? "" : " ", to.clock, to.zone);
    return out;
}

/* ---- The text of one time ---- */

/* A "wall" time is what a clock on the wall reads, in seconds since it read 1970-01-01 00:00. So
 * each of its days has 86,400 seconds, whatever daylight saving does. */
struct written {
    struct text text;
    enum {
        FIXED, /* `unix_ms` is all there is to it */
        ON_DATE,
        TODAY,
        YESTERDAY,
        ON_ANY_DAY
    } kind;
    int64_t unix_ms;
    time_t date;      /* the wall time of its midnight */
    int64_t clock_ms; /* since midnight */
    bool has_clock, has_zone;
    long offset_seconds;
};

#define DAY_PATTERN "(today|yesterday|([0-9]{4})-([0-9]{1,2})-([0-9]{1,2}))?"
#define CLOCK_PATTERN "((^|t| +)([0-9]{1,2}):([0-9]{2})(:([0-9]{2})([.,]([0-9]+))?)?)?"
#define ZONE_PATTERN " *(z|utc|([-+ ])([0-9]{2}):?([0-9]{2})?)?"

/* The groups of those patterns. */
enum field {
    DAY = 1,
    YEAR,
    MONTH,
    MONTH_DAY,
    CLOCK,
    HOUR = 7,
    MINUTE,
    SECOND = 10,
    FRACTION = 12,
    ZONE,
    SIGN,
    ZONE_HOURS,
    ZONE_MINUTES,
    FIELD_END
};

struct fields {
    char line[64]; /* in lower case */
    regmatch_t at[FIELD_END];
};

static bool matches(struct fields *fields, const char *pattern)
{
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED) != 0)
        return false;
    bool found = regexec(&compiled, fields->line, FIELD_END, fields->at, 0) == 0;
    regfree(&compiled);
    return found;
}

static bool has(const struct fields *fields, enum field field)
{
    return fields->at[field].rm_so >= 0;
}

static char first_of(const struct fields *fields, enum field field)
{
    return *(has(fields, field) ? fields->line + fields->at[field].rm_so : "");
}

/* Reads the field's first `digits` digits. Where it has fewer, zeros follow. */
static int digits_of(const struct fields *fields, enum field field, int digits)
{
    regmatch_t at = fields->at[field];
    int value = 0;
    for (regoff_t i = at.rm_so; i < at.rm_so + digits; i++)
        value = 10 * value + (i < at.rm_eo ? fields->line[i] - '0' : 0);
    return value;
}

static int number_of(const struct fields *fields, enum field field)
{
    return digits_of(fields, field, fields->at[field].rm_eo - fields->at[field].rm_so);
}

static bool explain_unknown(struct fields *fields, struct text text, struct error *error)
{
    if (matches(fields, "^[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2}"))
        return refuse(text, "is ambiguous, as countries order the day and the month differently: "
                            "write the date as YYYY-MM-DD");
    if (matches(fields, "^[0-9.]+$"))
        return refuse(text, "is only a number: write a time such as 14:00 or 2027-01-02, or put @ "
                            "before seconds since 1970");
    if (duration_parse(text, &(int64_t){0}, error))
        return refuse(text, "is a duration: write \"%s ago\"", TEXT_EXCERPT(text));
    return refuse(text, "is not a time such as 14:00, \"yesterday 02:00\", \"3h ago\", "
                        "\"2027-01-02 02:00\" or 2027-01-02T02:00:00Z");
}

static bool read_date(const struct fields *fields, struct written *time, struct error *error)
{
    int year = number_of(fields, YEAR), month = number_of(fields, MONTH);
    struct tm parts = {
        .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = number_of(fields, MONTH_DAY)};
    time->date = timegm(&parts); /* which moves a day that the month lacks into another month */
    if (month < 1 || month > 12)
        return refuse(time->text, "has the month %d; a date is YYYY-MM-DD", month);
    if (parts.tm_mon != month - 1)
        return refuse(time->text, "is no date: month %d of %d has no day %d", month, year,
                      number_of(fields, MONTH_DAY));
    return year >= 1970 || refuse(time->text, "is before 1970");
}

static bool read_clock(const struct fields *fields, struct written *time, struct error *error)
{
    int64_t hour = number_of(fields, HOUR), minute = number_of(fields, MINUTE);
    int64_t second = number_of(fields, SECOND);
    time->has_clock = has(fields, CLOCK);
    time->clock_ms = ((hour * 60 + minute) * 60 + second) * 1000 + digits_of(fields, FRACTION, 3);
    bool is_leap_second = second == 60 && has(fields, YEAR) && has(fields, ZONE);
    return (hour < 24 && minute < 60 && (second < 60 || is_leap_second)) ||
           refuse(time->text, "has no time of day from 00:00:00 to 23:59:59");
}

static bool read_zone(const struct fields *fields, enum instant_source source, struct written *time,
                      struct error *error)
{
    long hours = number_of(fields, ZONE_HOURS), minutes = number_of(fields, ZONE_MINUTES);
    time->has_zone = has(fields, ZONE);
    time->offset_seconds = (first_of(fields, SIGN) == '-' ? -60 : 60) * (hours * 60 + minutes);
    /* Or the range 02:00-03:00 would pass for one time. */
    if (has(fields, SIGN) && !(has(fields, YEAR) && has(fields, CLOCK)))
        return refuse(time->text, "is not one time: an offset may follow only a date and a time, "
                                  "as in 2027-01-02T02:00+01:00");
    if (first_of(fields, SIGN) == ' ' && source != INSTANT_IN_URL)
        return refuse(time->text, "has no + or - before its offset");
    if (hours > 23 || minutes > 59)
        return refuse(time->text, "has no offset from -23:59 to +23:59");
    return time->has_zone || source != INSTANT_IN_URL ||
           refuse(time->text, "names no time zone, and the node's may not be yours: end it in Z "
                              "for UTC, or write it as in 2027-01-02T02:00:00+01:00");
}

static bool read_unix_seconds(struct written *time, struct error *error)
{
    double seconds;
    if (!number_parse(time->text.data + 1, time->text.size - 1, &seconds) ||
        !(seconds >= 0 && seconds <= LAST_UNIX_SECOND))
        return refuse(time->text, "is not a number of seconds since 1970, such as @1798855200");
    time->unix_ms = llround(seconds * 1000);
    return true;
}

static bool read_time(struct text text, enum instant_source source, int64_t now_unix_ms,
                      struct written *time, struct error *error)
{
    text = text_trim(text.data + text_bom_size(text), text.data + text.size, " \t\r\n");
    *time = (struct written){text, FIXED, .unix_ms = now_unix_ms};
    struct fields fields = {.line = ""};
    if (text.size < sizeof fields.line && !text_fault(text))
        for (size_t i = 0; i < text.size; i++)
            fields.line[i] = (char)tolower((unsigned char)text.data[i]);
    if (strcmp(fields.line, "now") == 0)
        return true;
    if (*fields.line == '@')
        return read_unix_seconds(time, error);
    if (matches(&fields, "^([0-9]{1,3}) *w(eeks?)? +ago$")) {
        time->unix_ms -= strtoll(fields.line, NULL, 10) * 7 * 24 * 3600 * 1000;
        return true;
    }
    if (matches(&fields, "^[0-9.]+ *m +ago$") && memchr(text.data, 'M', text.size))
        return refuse(text, "may mean minutes or months: write min, or a number of days");
    /* A unit in full counts by its first letter. */
    if (matches(&fields, "^([0-9.]+ *[smhd])(econd|inute|our|ay)s? +ago$") ||
        matches(&fields, "^(.+) ago$")) {
        int64_t ago_ms = 0;
        bool valid =
            duration_parse((struct text){fields.line, (size_t)fields.at[1].rm_eo}, &ago_ms, error);
        time->unix_ms -= ago_ms;
        return valid;
    }
    if (!matches(&fields, "^" DAY_PATTERN CLOCK_PATTERN ZONE_PATTERN "$") ||
        !(has(&fields, DAY) || has(&fields, CLOCK)))
        return explain_unknown(&fields, text, error);
    time->kind = has(&fields, YEAR)              ? ON_DATE
                 : !has(&fields, DAY)            ? ON_ANY_DAY
                 : first_of(&fields, DAY) == 't' ? TODAY
                                                 : YESTERDAY;
    return (time->kind != ON_DATE || read_date(&fields, time, error)) &&
           read_clock(&fields, time, error) && read_zone(&fields, source, time, error);
}

/* ---- From a wall time to an instant ---- */

static long offset_at(const struct written *time, time_t unix_seconds)
{
    struct tm parts = {0};
    if (time->has_zone)
        return time->offset_seconds;
    localtime_r(&unix_seconds, &parts);
    return parts.tm_gmtoff;
}

static time_t date_at(const struct written *time, int64_t unix_ms)
{
    time_t wall = seconds_of(unix_ms) + offset_at(time, seconds_of(unix_ms));
    return wall - wall % DAY_SECONDS;
}

/* When the clocks showed a time on one date. If they skipped it, both members are the instant at
 * which they would have. */
struct showings {
    int count;
    int64_t first_unix_ms, last_unix_ms;
};

/* mktime would pick one showing in silence. So this tries the offsets of the day before and of the
 * day after, and keeps each that is in force at the instant that it gives. */
static struct showings find_showings(const struct written *time, time_t date)
{
    time_t wall = date + time->clock_ms / 1000;
    long before = offset_at(time, wall - DAY_SECONDS), after = offset_at(time, wall + DAY_SECONDS);
    bool fits_before = offset_at(time, wall - before) == before;
    bool fits_after = after != before && offset_at(time, wall - after) == after;
    int64_t wall_ms = date * 1000 + time->clock_ms;
    return (struct showings){fits_before + fits_after,
                             wall_ms - 1000 * (fits_after && !fits_before ? after : before),
                             wall_ms - 1000 * (fits_after ? after : before)};
}

enum side {
    AT_OR_BEFORE,
    AT_OR_AFTER
};

static time_t choose_date(const struct written *time, int64_t now_unix_ms, enum side side,
                          int64_t anchor_unix_ms)
{
    if (time->kind == ON_DATE)
        return time->date;
    if (time->kind != ON_ANY_DAY)
        return date_at(time, now_unix_ms) - (time->kind == YESTERDAY ? DAY_SECONDS : 0);
    time_t date = date_at(time, anchor_unix_ms);
    struct showings showings = find_showings(time, date);
    if (side == AT_OR_BEFORE)
        return showings.first_unix_ms <= anchor_unix_ms ? date : date - DAY_SECONDS;
    return showings.last_unix_ms >= anchor_unix_ms ? date : date + DAY_SECONDS;
}

/* Makes the time FIXED. One with no date goes on the given side of the anchor. */
static bool fix(struct written *time, int64_t now_unix_ms, enum side side, int64_t anchor_unix_ms,
                struct error *error)
{
    if (time->kind == FIXED)
        return true;
    struct showings showings =
        find_showings(time, choose_date(time, now_unix_ms, side, anchor_unix_ms));
    time->kind = FIXED;
    time->unix_ms = showings.first_unix_ms;
    /* A day has one beginning, even where the clocks change at midnight. */
    if (showings.count == 1 || !time->has_clock)
        return true;
    if (showings.count == 0)
        return refuse(time->text, "does not exist on %s, when the clocks go forward over it",
                      describe(showings.first_unix_ms).date);
    return refuse(time->text, "comes twice, since the clocks go back: write \"%s\" or \"%s\"",
                  instant_format(showings.first_unix_ms, (char[INSTANT_TEXT_SIZE]){0}),
                  instant_format(showings.last_unix_ms, (char[INSTANT_TEXT_SIZE]){0}));
}

/* ---- A span ---- */

/* Over HTTP, a message keeps the node's zone out. */
static const char *show(int64_t unix_ms, enum instant_source source, char out[INSTANT_TEXT_SIZE])
{
    return source == INSTANT_TYPED ? instant_format(unix_ms, out)
                                   : date_format(seconds_of(unix_ms), out);
}

#define SHOW(time) show((time).unix_ms, source, (char[INSTANT_TEXT_SIZE]){0})

bool instant_parse_span(struct text from_text, struct text to_text, enum instant_source source,
                        int64_t now_unix_ms, Welford__Query *query, struct error *error)
{
    const char *option = source == INSTANT_TYPED ? "--" : "parameter ";
    if (from_text.data && query->window_ms > 0)
        return error_set(error, REASON(BAD_REQUEST), "give %sfrom or %swindow, not both", option,
                         option);
    struct written from = {.kind = FIXED}, to = {.kind = FIXED, .unix_ms = now_unix_ms};
    if (from_text.data && !read_time(from_text, source, now_unix_ms, &from, error))
        return error_wrap(error, "%sfrom", option);
    if (to_text.data && !read_time(to_text, source, now_unix_ms, &to, error))
        return error_wrap(error, "%sto", option);

    bool to_follows = from_text.data && to.kind == ON_ANY_DAY;
    if (!to_follows && !fix(&to, now_unix_ms, AT_OR_BEFORE, now_unix_ms, error))
        return error_wrap(error, "%sto", option);
    int64_t latest_ms = to.unix_ms < now_unix_ms ? to.unix_ms : now_unix_ms;
    if (!fix(&from, now_unix_ms, AT_OR_BEFORE, latest_ms, error))
        return error_wrap(error, "%sfrom", option);
    if (!fix(&to, now_unix_ms, AT_OR_AFTER, from.unix_ms, error))
        return error_wrap(error, "%sto", option);

    if (from.unix_ms > now_unix_ms + SKEW_MS)
        return error_set(error, REASON(BAD_REQUEST), "%sfrom is in the future: %s", option,
                         SHOW(from));
    if (from_text.data && to_text.data && to.unix_ms <= from.unix_ms)
        return error_set(error, REASON(BAD_REQUEST),
                         "%sto must be after %sfrom: %s is not after %s", option, option, SHOW(to),
                         SHOW(from));
    /* In a query, 0 is an end that is not given. */
    query->from_unix_ms = !from_text.data ? 0 : from.unix_ms > 0 ? from.unix_ms : 1;
    query->to_unix_ms = !to_text.data ? 0 : to.unix_ms > 0 ? to.unix_ms : 1;
    return true;
}

#include "daemon/statsd/parser/line.h"

#include <ctype.h>

#include "daemon/statsd/parser/text.h"
#include "proto/number.h"
#include "proto/sample.h"

#define MIN_RATE 1e-9

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static struct text trim(struct text text)
{
    text = after(text, text_bom_size(text));
    while (text.size > 0 && is_blank(text.data[0]))
        text = after(text, 1);
    while (text.size > 0 && is_blank(text.data[text.size - 1]))
        text.size--;
    return text;
}

/* ---- Types and values ---- */

static bool parse_type(struct text text, enum statsd_type *type, struct error *error)
{
    static const struct {
        const char *name;
        enum statsd_type type;
    } types[] = {
        {"ms", STATSD_TIMING}, {"c", STATSD_COUNTER}, {"g", STATSD_GAUGE},
        {"h", STATSD_TIMING},  {"d", STATSD_TIMING},  {"s", STATSD_SET},
    };
    for (size_t i = 0; i < LENGTH(types); i++) {
        *type = types[i].type;
        if (text_equal(text, text_of(types[i].name)))
            return true;
    }
    return error_set(error, REASON(MALFORMED_LINE), "the type \"%s\" is not c, g, ms, h, d or s",
                     TEXT_EXCERPT(text));
}

static bool is_number_or_empty(const char *begin, const char *end)
{
    return begin == end || number_parse(begin, (size_t)(end - begin), &(double){0});
}

/* A set's member may have colons, as an IPv6 address does. So the name ends at its first colon that
 * is not one of a pair, like those of "Shop::Cart". */
static const char *find_member_colon(struct text text)
{
    for (size_t at = 0; at < text.size; at++) {
        if (text_opens_with(after(text, at), "::") && !text_opens_with(after(text, at), ":::"))
            at++;
        else if (text.data[at] == ':')
            return &text.data[at];
    }
    return memchr(text.data, ':', text.size);
}

/* Takes the name off NAME:VALUES, which has a colon. A name may have colons too, so numbers are
 * found from the end: the last part, and for a timing all the numbers before it. */
static bool take_name(struct statsd_line *line, struct text *text, enum statsd_type type,
                      struct error *error)
{
    const char *start = text->data;
    const char *colon =
        type == STATSD_SET ? find_member_colon(*text) : memrchr(start, ':', text->size);
    while (type == STATSD_TIMING) {
        const char *earlier = memrchr(start, ':', (size_t)(colon - start));
        if (!earlier || !is_number_or_empty(earlier + 1, colon))
            break;
        colon = earlier;
    }
    struct text name = before(*text, (size_t)(colon - start));
    *text = after(*text, name.size + 1);
    return statsd_series_begin(&line->series, name, error);
}

static bool parse_values(struct statsd_line *line, struct text values, enum statsd_type type,
                         struct error *error)
{
    size_t first = line->samples.count;
    if (type == STATSD_SET && values.size > 0) {
        vec_push(&line->samples, (struct statsd_sample){1, 1, type, values});
        return true;
    }
    if (type != STATSD_TIMING && has_byte(values, ':'))
        return error_set(error, REASON(MALFORMED_LINE),
                         "only the types ms, h and d take several values");
    while (values.data) {
        struct text text = text_cut(&values, ':');
        double value;
        if (text.size == 0)
            continue;
        if (!number_parse(text.data, text.size, &value))
            return error_set(error, REASON(MALFORMED_LINE), "the value \"%s\" is not a number",
                             TEXT_EXCERPT(text));
        if (!value_check(value, error))
            return false;
        vec_push(&line->samples, (struct statsd_sample){value, 1, type, text});
    }
    return line->samples.count > first ||
           error_set(error, REASON(MALFORMED_LINE), "the value is empty");
}

/* In "t,peer=h:9001:12|ms", nothing tells whether 9001 is a port or a sample. `values` are the
 * line's first, which have been parsed. */
static bool check_end_of_tag(const struct statsd_line *line, struct text values,
                             struct error *error)
{
    const struct statsd_sample *last = &line->samples.at[line->samples.count - 1];
    if (!line->series.name_ends_in_tag ||
        (last->written.data == values.data && !has_byte(last->written, ':')))
        return true;
    return error_set(error, REASON(MALFORMED_LINE),
                     "\":%s\" is ambiguous after a tag in the name, since it may start with a port "
                     "or a sample: write the tags after the type, as |#KEY:VALUE",
                     TEXT_EXCERPT(values));
}

/* ---- Fields ---- */

static bool parse_rate(struct text text, double *rate, struct error *error)
{
    if (*rate > 0)
        return error_set(error, REASON(BAD_WEIGHT), "a metric has two sample rates");
    if (!number_parse(text.data, text.size, rate) || !(*rate >= MIN_RATE && *rate <= 1))
        return error_set(error, REASON(BAD_WEIGHT),
                         "the sample rate \"%s\" is not a number from 1e-9 to 1",
                         TEXT_EXCERPT(text));
    return true;
}

/* A T before a letter is some other field. */
static bool is_timestamp(struct text field)
{
    return text_opens_with(field, "T") &&
           (field.size == 1 || !isalpha((unsigned char)field.data[1]));
}

static bool parse_timestamp(struct statsd_line *line, struct text text, struct error *error)
{
    double seconds;
    if (!number_parse(text.data, text.size, &seconds) || !(seconds >= 0) || isinf(seconds))
        return error_set(error, REASON(MALFORMED_LINE),
                         "the timestamp \"%s\" is not a number of seconds since 1970",
                         TEXT_EXCERPT(text));
    if (line->has_timestamp && seconds != line->unix_seconds)
        return error_set(error, REASON(MALFORMED_LINE), "a line has two different timestamps");
    line->has_timestamp = true;
    line->unix_seconds = seconds;
    return true;
}

static bool is_dogstatsd_field(struct text field)
{
    return text_opens_with(field, "#") || text_opens_with(field, "c:") ||
           text_opens_with(field, "e:") || text_opens_with(field, "card:") || is_timestamp(field);
}

/* A field such as "info" is a word, though "inf" is a number. */
static bool starts_with_number(struct text field)
{
    return field.size > 0 && !isalpha((unsigned char)*field.data) &&
           number_scan(field.data, field.data + field.size, &(double){0});
}

/* Parses any field but a rate. An unknown one is passed over, since Datadog keeps adding fields. */
static bool parse_field(struct statsd_line *line, struct text field, struct error *error)
{
    line->is_dogstatsd |= is_dogstatsd_field(field);
    if (text_opens_with(field, "#"))
        return statsd_series_add_field(&line->series, field, error);
    if (is_timestamp(field))
        return parse_timestamp(line, after(field, 1), error);
    if (starts_with_number(field))
        return error_set(error, REASON(BAD_WEIGHT),
                         "the field \"%s\" lacks the @ of a sample rate, or the T of a timestamp",
                         TEXT_EXCERPT(field));
    return true;
}

/* Takes fields from `rest`, until it ends or a colon after the rate starts the `next` values. */
static bool take_fields(struct statsd_line *line, struct text *rest, struct text *next,
                        double *rate, struct error *error)
{
    for (bool after_tags = false; !next->data && rest->data;) {
        struct text field = text_cut(rest, '|');
        if (after_tags && field.size <= 2 && parse_type(field, &(enum statsd_type){0}, error))
            return error_set(
                error, REASON(MALFORMED_LINE),
                "a type follows the tags: two lines may lack the newline between them");
        after_tags = text_opens_with(field, "#");
        if (text_opens_with(field, "@")) {
            *next = after(field, 1);
            if (!parse_rate(text_cut(next, ':'), rate, error))
                return false;
        } else if (!parse_field(line, field, error)) {
            return false;
        }
    }
    return true;
}

/* ---- Lines ---- */

/* Parses one metric: `values`, and the type and fields that it takes off `rest`. For a line's first
 * metric, `values` begins with the name. A colon after the type or the rate starts the values of
 * another metric, which are left in `values`. */
static bool take_metric(struct statsd_line *line, struct text *values, struct text *rest,
                        struct error *error)
{
    if (!rest->data)
        return error_set(error, REASON(MALFORMED_LINE), "the value has no |TYPE after it");
    size_t first = line->samples.count;
    struct text next = text_cut(rest, '|');
    enum statsd_type type;
    if (!parse_type(text_cut(&next, ':'), &type, error))
        return next.data ? error_wrap(error, "two lines may lack the newline between them") : false;
    double rate = 0;
    if ((first == 0 && !take_name(line, values, type, error)) ||
        !parse_values(line, *values, type, error) ||
        (first == 0 && !check_end_of_tag(line, *values, error)) ||
        !take_fields(line, rest, &next, &rate, error))
        return false;
    for (size_t i = first; rate > 0 && i < line->samples.count; i++)
        line->samples.at[i].weight = 1 / rate;
    *values = next;
    return true;
}

bool statsd_line_parse(struct statsd_line *line, struct text text, struct error *error)
{
    line->samples.count = 0;
    line->is_dogstatsd = line->has_timestamp = false;
    if (text.size > LINE_MAX_BYTES + (text.size > 0 && text.data[text.size - 1] == '\r'))
        return error_set(error, REASON(LINE_TOO_LONG), "a line is longer than the limit of 64 KiB");
    text = trim(text);
    if (text.size == 0)
        return true;
    if (text_opens_with(text, "_e{") || text_opens_with(text, "_sc|"))
        return error_set(error, REASON(UNSUPPORTED), "events and service checks are not supported");
    if (text_opens_with(text, "|@")) /* as statsd_cut_joined leaves it */
        return error_set(error, REASON(MALFORMED_LINE),
                         "a sample rate runs into the next name, and either could own its last "
                         "digit: end each message with a newline, or use UDP");

    struct text values = text_cut(&text, '|');
    if (!has_byte(values, ':'))
        return error_set(error, REASON(MALFORMED_LINE), "a line must be NAME:VALUE|TYPE");
    while (values.data)
        if (!take_metric(line, &values, &text, error))
            return false;
    return statsd_series_end(&line->series, error);
}

bool statsd_has_dated(struct text text, double unix_seconds)
{
    const char *end = text.data + text.size;
    for (const char *at = text.data; (at = memchr(at, 'T', (size_t)(end - at))); at++) {
        if (at == text.data || at[-1] != '|')
            continue;
        double seconds;
        const char *rest = number_scan(at + 1, end, &seconds);
        if (rest && rest < end && seconds < unix_seconds &&
            (*rest == '|' || isspace((unsigned char)*rest)))
            return true;
    }
    return false;
}

void statsd_line_free(struct statsd_line *line)
{
    vec_free(&line->samples);
}

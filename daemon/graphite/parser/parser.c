#include "daemon/graphite/parser/parser.h"

#include "proto/number.h"

/* ---- The grammar ---- */

struct line {
    struct point_line point; /* a blank line has an empty series */
    struct point_field field;
    bool has_full_timestamp; /* N, -1, or ten digits before any fraction */
};

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r';
}

/* The word is empty if there is no more. */
static struct text take_word(struct text *rest)
{
    const char *at = rest->data, *end = at + rest->size;
    while (at < end && is_blank(*at))
        at++;
    const char *start = at;
    while (at < end && !is_blank(*at))
        at++;
    *rest = (struct text){at, (size_t)(end - at)};
    return (struct text){start, (size_t)(at - start)};
}

static bool read_timestamp(struct text written, double *unix_seconds, struct error *error)
{
    if (written.size == 0 || text_equal(written, text_of("N")))
        return true;
    double seconds;
    if (!number_parse(written.data, written.size, &seconds) || !isfinite(seconds))
        return error_set(error, REASON(MALFORMED_LINE), "the timestamp \"%s\" is no number",
                         TEXT_EXCERPT(written));
    if (seconds == -1)
        return true;
    *unix_seconds = seconds;
    return timestamp_is_plausible(seconds) ||
           error_set(error, REASON(MALFORMED_LINE),
                     "the timestamp %s %s: Graphite counts seconds since 1970, and -1 means now",
                     TEXT_EXCERPT(written), timestamp_fault(seconds));
}

/* Parses one line, given without its newline. */
static bool parse_line(struct text text, struct line *line, struct error *error)
{
    if (text.size > LINE_MAX_BYTES + (text.size > 0 && text.data[text.size - 1] == '\r'))
        return error_set(error, REASON(LINE_TOO_LONG), "a line is longer than the limit of 64 KiB");
    size_t bom_size = text_bom_size(text);
    struct text rest = {text.data + bom_size, text.size - bom_size};
    *line = (struct line){.point = {.series = take_word(&rest), .unix_seconds = NAN}};
    if (line->point.series.size == 0)
        return true;
    struct text number = take_word(&rest), timestamp = take_word(&rest);
    if (number.size == 0 || take_word(&rest).size > 0)
        return error_set(error, REASON(MALFORMED_LINE), "it is not PATH VALUE TIMESTAMP");
    if (!number_parse(number.data, number.size, &line->field.value))
        return error_set(error, REASON(MALFORMED_LINE), "the value \"%s\" is no number",
                         TEXT_EXCERPT(number));
    if (!read_timestamp(timestamp, &line->point.unix_seconds, error))
        return false;
    line->has_full_timestamp = timestamp.size > 0 && !(line->point.unix_seconds < 1e9);
    return true;
}

static bool hold_series(struct feed *feed, struct text series, struct text field,
                        struct feed_series *held, struct error *error)
{
    (void)field;
    struct text name = text_cut(&series, ';');
    struct tag tags[KEY_MAX_TAGS + 2]; /* one to pass the limit, and one for feed_hold */
    size_t count = 0;
    while (series.data && count <= KEY_MAX_TAGS) {
        struct text value = text_cut(&series, ';'), key = text_cut(&value, '=');
        if (value.size == 0)
            return error_set(error, REASON(BAD_KEY), "the tag \"%s\" of \"%s\" has no value",
                             TEXT_EXCERPT(key), TEXT_EXCERPT(name));
        tags[count++] = (struct tag){key, value};
    }
    return feed_hold(feed, name, tags, count, POINT_UNTYPED, held, error);
}

bool graphite_has_dated(struct text text, double unix_seconds)
{
    for (struct text whole = text_cut(&text, '\n'); text.data; whole = text_cut(&text, '\n')) {
        struct line line;
        struct error error;
        if (parse_line(whole, &line, &error) && line.point.unix_seconds < unix_seconds)
            return true;
    }
    return false;
}

/* ---- Feeding ---- */

static void refuse(void *parser, struct text line, const struct error *cause)
{
    const struct graphite_sender *sender = parser;
    struct error error = *cause;
    error_prefix(&error, "\"%s\"", TEXT_EXCERPT(text_trim(line.data, line.data + line.size, "\r")));
    tally_add(&sender->graphite->points.feed->intake->refusals, &error, 1);
}

static bool feed_lines(void *parser, struct text lines)
{
    /* A sender that is killed closes in order too, and half of its value is still a number. */
    static const struct error cut_short = {
        REASON(LINE_CUT_SHORT),
        "it seems cut short, as it lacks a newline and the full timestamp of the line before"};
    struct graphite_sender *sender = parser;
    struct graphite *graphite = sender->graphite;
    uint64_t count = 0, without_value = 0;
    while (lines.size > 0) {
        struct text text = text_cut(&lines, '\n');
        struct line line;
        struct error error;
        if (!parse_line(text, &line, &error)) {
            if (error.reason == REASON(MALFORMED_LINE))
                line_check_no_lone_cr(text, &error);
            refuse(sender, text, &error);
        } else if (line.point.series.size == 0) {
            continue;
        } else if (!lines.data && sender->writes_timestamps && !line.has_full_timestamp) {
            refuse(sender, text, &cut_short);
        } else {
            sender->writes_timestamps = line.has_full_timestamp;
            count++;
            if (isnan(line.field.value))
                without_value++;
            else
                line_points_add(&graphite->points, &line.point, &line.field, 1);
        }
    }
    line_points_flush(&graphite->points);
    graphite->counts->lines += count;
    graphite->counts->without_value += without_value;
    return graphite->points.feed->intake->refusals != NULL;
}

const struct line_hooks graphite_line_hooks = {feed_lines, refuse, NULL};

void graphite_init(struct graphite *graphite, struct feed *feed, struct graphite_counts *counts)
{
    *graphite = (struct graphite){{feed, hold_series, .is_retried = false}, counts};
}

void graphite_free(struct graphite *graphite)
{
    line_points_free(&graphite->points);
}

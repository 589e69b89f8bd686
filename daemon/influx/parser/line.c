#include "daemon/influx/parser/line.h"

#include "proto/number.h"

/* Escapes can double the size of a series' key. */
#define SERIES_MAX_BYTES (2 * KEY_MAX_BYTES)

/* ---- Precisions ---- */

/* The other names that version 1 has come last, so that a message gives the usual one. */
static const struct influx_precision precisions[] = {
    {"ns", 1, 1e9}, {"us", 1, 1e6}, {"ms", 1, 1e3}, {"s", 1, 1},   {"m", 60, 1},
    {"h", 3600, 1}, {"n", 1, 1e9},  {"u", 1, 1e6},  {"µ", 1, 1e6}, {"µs", 1, 1e6},
};

const struct influx_precision *influx_precision_find(const char *name, struct error *error)
{
    for (size_t i = 0; i < LENGTH(precisions); i++)
        if (!name || !*name || strcmp(name, precisions[i].name) == 0)
            return &precisions[i];
    error_format(error, REASON(BAD_REQUEST), "the precision \"%s\" is not ns, us, ms, s, m or h",
                 TEXT_EXCERPT(text_of(name)));
    return NULL;
}

static double seconds_of(double timestamp, const struct influx_precision *precision)
{
    return timestamp * precision->seconds / precision->parts;
}

/* Minutes and hours are not suggested, as any small number would seem to be one. */
static bool refuse_unit(double timestamp, struct text written,
                        const struct influx_precision *precision, struct error *error)
{
    const struct influx_precision *fits = precisions;
    while (fits->seconds == 1 && !timestamp_is_plausible(seconds_of(timestamp, fits)))
        fits++;
    return error_set(error, REASON(MALFORMED_LINE), "with precision=%s the timestamp %s %s: %s%s",
                     precision->name, TEXT_EXCERPT(written),
                     timestamp_fault(seconds_of(timestamp, precision)),
                     fits->seconds == 1 ? "it would fit precision=" : "check the sender's clock",
                     fits->seconds == 1 ? fits->name : "");
}

/* ---- Steps through a line ---- */

struct cursor {
    const char *at;
    const char *line_end; /* the next newline or `end`; a string moves it on */
    const char *end;
    struct error *error;
    bool is_bad; /* `error` has the line's first fault */
};

#define FAULT(cursor, reason, ...)                                                                 \
    ((cursor)->is_bad                                                                              \
         ? (void)0                                                                                 \
         : (void)((cursor)->is_bad = !error_set((cursor)->error, REASON(reason), __VA_ARGS__)))

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r';
}

static const char *find_line_end(const char *at, const char *end)
{
    const char *newline = memchr(at, '\n', (size_t)(end - at));
    return newline ? newline : end;
}

static struct text between(const char *from, const char *to)
{
    return (struct text){from, (size_t)(to - from)};
}

static inline void skip_blanks(struct cursor *cursor)
{
    while (cursor->at < cursor->line_end && is_blank(*cursor->at))
        cursor->at++;
}

static bool ends_value(const struct cursor *cursor, const char *at)
{
    return at == cursor->line_end || *at == ',' || is_blank(*at);
}

static struct text take_word(struct cursor *cursor)
{
    const char *start = cursor->at;
    while (!ends_value(cursor, cursor->at))
        cursor->at++;
    return between(start, cursor->at);
}

/* ---- Fields ---- */

/* A quote that nothing closes in the right place is taken to end with its line, so that the lines
 * after it still count. */
static void skip_string(struct cursor *cursor, struct text name)
{
    const char *at = cursor->at + 1, *end = cursor->end;
    while (at < end && *at != '"')
        at += *at == '\\' && at + 1 < end ? 2 : 1;
    if (at < end && (at + 1 == end || at[1] == '\n' || at[1] == ',' || is_blank(at[1]))) {
        cursor->at = at + 1;
        if (at > cursor->line_end)
            cursor->line_end = find_line_end(at, end);
    } else {
        FAULT(cursor, MALFORMED_LINE, "the string of the field \"%s\" does not end in a quote",
              TEXT_EXCERPT(name));
        cursor->at = cursor->line_end;
    }
}

static bool read_boolean(struct text word, double *value)
{
    static const char *const words[] = {"f",    "t",     "F",    "T",     "false",
                                        "true", "False", "True", "FALSE", "TRUE"};
    for (size_t i = 0; i < LENGTH(words); i++) {
        *value = (double)(i % 2);
        if (text_equal(word, text_of(words[i])))
            return true;
    }
    return false;
}

static const char *scan_digits(const char *at, const char *end, uint64_t *digits)
{
    for (; at < end && (uint8_t)(*at - '0') <= 9; at++)
        *digits = 10 * *digits + (uint8_t)(*at - '0');
    return at;
}

/* Most values are a few digits, with a point or an `i`. Up to 15 digits and their power of ten are
 * exact as doubles, so the division rounds as number_scan would, at half its cost. */
static bool take_short_number(struct cursor *cursor, double *value)
{
    static const double powers[] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
    const char *end = cursor->at + size_min(15, (size_t)(cursor->line_end - cursor->at));
    uint64_t digits = 0;
    const char *point = scan_digits(cursor->at, end, &digits), *at = point;
    if (point == cursor->at)
        return false;
    if (point < end && *point == '.') {
        at = scan_digits(point + 1, end, &digits);
        *value = (double)(int64_t)digits / powers[at - point - 1];
    } else {
        at += point < end && *point == 'i';
        *value = (double)(int64_t)digits;
    }
    if (!ends_value(cursor, at))
        return false;
    cursor->at = at;
    return true;
}

static bool take_number(struct cursor *cursor, double *value)
{
    const char *at = number_scan(cursor->at, cursor->line_end, value);
    if (!at)
        return false;
    if (at < cursor->line_end && (*at == 'i' || (*at == 'u' && *value >= 0)) &&
        *value == trunc(*value))
        at++;
    if (!ends_value(cursor, at))
        return false;
    cursor->at = at;
    return true;
}

/* The name follows a blank or a comma, so the byte before it can be read. */
static struct text take_name(struct cursor *cursor)
{
    static const bool is_mark[UINT8_MAX + 1] = {['='] = true, [','] = true, [' '] = true};
    const char *start = cursor->at, *at = start;
    while (at < cursor->line_end && (!is_mark[(uint8_t)*at] || at[-1] == '\\'))
        at++;
    cursor->at = at;
    return between(start, at);
}

static void take_field(struct influx_line *line, struct cursor *cursor)
{
    struct text name = take_name(cursor);
    if (cursor->at == cursor->line_end || *cursor->at != '=') {
        FAULT(cursor, MALFORMED_LINE,
              "\"%s\" is not FIELD=VALUE: a line needs a field, and a blank in a name or a tag "
              "needs a backslash",
              TEXT_EXCERPT(name));
        return;
    }
    cursor->at++;
    if (name.size == 0)
        FAULT(cursor, MALFORMED_LINE, "a field has no name");
    if (line->fields.count + line->strings == INFLUX_MAX_FIELDS)
        FAULT(cursor, LINE_TOO_LONG, "it has more than the limit of %d fields", INFLUX_MAX_FIELDS);
    if (cursor->at < cursor->line_end && *cursor->at == '"') {
        skip_string(cursor, name);
        line->strings++;
        return;
    }
    vec_reserve(&line->fields, line->fields.count + 1);
    struct point_field *field = &line->fields.at[line->fields.count];
    field->name = name;
    if (!take_short_number(cursor, &field->value) && !take_number(cursor, &field->value)) {
        struct text word = take_word(cursor);
        if (!read_boolean(word, &field->value))
            FAULT(cursor, MALFORMED_LINE,
                  "the field \"%s\" has \"%s\", which is no number, boolean or quoted string",
                  TEXT_EXCERPT(name), TEXT_EXCERPT(word));
    }
    line->fields.count += !cursor->is_bad;
}

/* ---- The line ---- */

static bool read_timestamp(struct influx_line *line, struct text written,
                           const struct influx_precision *precision, struct error *error)
{
    if (precision == line->known.precision &&
        text_equal(written, (struct text){line->known.written, line->known.size})) {
        line->point.unix_seconds = line->known.unix_seconds;
        return true;
    }
    double timestamp;
    if (!number_parse(written.data, written.size, &timestamp) || !isfinite(timestamp))
        return error_set(error, REASON(MALFORMED_LINE),
                         "\"%s\" follows the fields, and is no timestamp", TEXT_EXCERPT(written));
    line->point.unix_seconds = seconds_of(timestamp, precision);
    if (!timestamp_is_plausible(line->point.unix_seconds))
        return refuse_unit(timestamp, written, precision, error);
    if (written.size <= sizeof line->known.written) {
        memcpy(line->known.written, written.data, line->known.size = written.size);
        line->known.precision = precision;
        line->known.unix_seconds = line->point.unix_seconds;
    }
    return true;
}

/* It goes on past a bad field, so that the text of a later string is not taken for lines. */
static void take_parts(struct influx_line *line, struct cursor *cursor,
                       const struct influx_precision *precision)
{
    struct text series = between(cursor->at, cursor->line_end);
    series.size = influx_find_mark(series, ' ');
    cursor->at += series.size;
    skip_blanks(cursor);
    line->point = (struct point_line){series, {cursor->at, 0}, NAN};
    if (series.size > SERIES_MAX_BYTES)
        FAULT(cursor, KEY_TOO_LONG,
              "its measurement and tags are longer than the limit of %d bytes", KEY_MAX_BYTES);
    if (cursor->at == cursor->line_end)
        FAULT(cursor, MALFORMED_LINE, "it has no field: write MEASUREMENT FIELD=VALUE");
    take_field(line, cursor);
    while (cursor->at < cursor->line_end && *cursor->at == ',') {
        cursor->at++;
        take_field(line, cursor);
    }
    skip_blanks(cursor);
    if (cursor->at == cursor->line_end || cursor->is_bad)
        return;
    const char *end = cursor->line_end;
    while (is_blank(end[-1]))
        end--;
    line->point.values = between(line->point.values.data, end);
    cursor->is_bad = !read_timestamp(line, between(cursor->at, end), precision, cursor->error);
}

bool influx_line_take(struct influx_line *line, struct text *rest,
                      const struct influx_precision *precision, struct error *error)
{
    const char *start = rest->data, *end = start + rest->size;
    struct cursor cursor = {start + text_bom_size(*rest), find_line_end(start, end), end, error,
                            false};
    line->fields.count = line->strings = 0;
    skip_blanks(&cursor);
    bool is_comment = cursor.at < cursor.line_end && *cursor.at == '#';
    if (cursor.at < cursor.line_end && !is_comment)
        take_parts(line, &cursor, precision);
    if (cursor.is_bad || is_comment)
        cursor.is_bad |= !line_check_no_lone_cr(between(start, cursor.line_end), error);
    *rest = between(cursor.line_end + (cursor.line_end < end), end);
    return !cursor.is_bad || error_wrap(error, "unable to parse \"%s\"",
                                        TEXT_EXCERPT(text_trim(start, cursor.line_end, " \t\r")));
}

void influx_line_free(struct influx_line *line)
{
    vec_free(&line->fields);
}

#include "daemon/scrape/parser/line.h"

#include <math.h>
#include <strings.h>

#include "daemon/base/alloc.h"
#include "proto/number.h"

/* Prometheus' timestamps are milliseconds and OpenMetrics' are seconds. This is 1973 in the first
 * and 5138 in the second, so the size tells the unit, whatever Content-Type an exporter claims. */
#define LEAST_MILLISECONDS 1e11

struct cursor {
    char *at, *end;
};

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

static void skip_blanks(struct cursor *in)
{
    while (in->at < in->end && is_blank(*in->at))
        in->at++;
}

static bool next_is(struct cursor *in, char byte)
{
    skip_blanks(in);
    return in->at < in->end && *in->at == byte;
}

static bool take(struct cursor *in, char byte)
{
    bool is_there = next_is(in, byte);
    in->at += is_there;
    return is_there;
}

static struct text take_word(struct cursor *in)
{
    skip_blanks(in);
    const char *begin = in->at;
    while (in->at < in->end && !is_blank(*in->at))
        in->at++;
    return (struct text){begin, (size_t)(in->at - begin)};
}

static bool expected(const struct cursor *in, const char *what, struct error *error)
{
    if (in->at == in->end)
        return error_set(error, REASON(MALFORMED_LINE), "expected %s at the end of the line", what);
    struct text rest = {in->at, (size_t)(in->end - in->at)};
    return error_set(error, REASON(MALFORMED_LINE), "expected %s, not \"%s\"", what,
                     TEXT_EXCERPT(rest));
}

/* A tag cannot hold a newline, so \n stays as it is written, like any unknown escape. */
static bool take_quoted(struct cursor *in, struct text *text, struct error *error)
{
    if (!take(in, '"'))
        return expected(in, "a value in double quotes", error);
    char *begin = in->at, *out = begin;
    while (in->at < in->end && *in->at != '"') {
        if (*in->at == '\\' && in->at + 1 < in->end && (in->at[1] == '\\' || in->at[1] == '"'))
            in->at++;
        *out++ = *in->at++;
    }
    if (!take(in, '"'))
        return expected(in, "a closing quote", error);
    *text = (struct text){begin, (size_t)(out - begin)};
    return true;
}

static bool is_in_name(char byte, bool is_first)
{
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || byte == '_' ||
           byte == ':' || (byte >= '0' && byte <= '9' && !is_first);
}

static bool take_bare_name(struct cursor *in, struct text *name, struct error *error)
{
    skip_blanks(in);
    const char *begin = in->at;
    while (in->at < in->end && is_in_name(*in->at, in->at == begin))
        in->at++;
    *name = (struct text){begin, (size_t)(in->at - begin)};
    return name->size > 0 || expected(in, "a name", error);
}

static bool take_name(struct cursor *in, struct text *name, struct error *error)
{
    return next_is(in, '"') ? take_quoted(in, name, error) : take_bare_name(in, name, error);
}

static bool parse_comment(struct cursor *in, struct exported_line *line, struct error *error)
{
    static const struct {
        const char *word;
        enum family_type type;
    } types[] = {
        {"counter", FAMILY_COUNTER},     {"gauge", FAMILY_GAUGE},
        {"histogram", FAMILY_HISTOGRAM}, {"summary", FAMILY_SUMMARY},
        {"untyped", FAMILY_UNTYPED},     {"unknown", FAMILY_UNTYPED},
        {"stateset", FAMILY_GAUGE},      {"gaugehistogram", FAMILY_GAUGE_HISTOGRAM},
        {"info", FAMILY_INFO},
    };
    if (!text_equal(take_word(in), text_of("TYPE")))
        return true;
    if (!take_name(in, &line->name, error))
        return false;
    struct text word = take_word(in);
    for (size_t i = 0; i < LENGTH(types); i++) {
        if (word.size == strlen(types[i].word) &&
            strncasecmp(word.data, types[i].word, word.size) == 0) {
            line->kind = EXPORTED_TYPE;
            line->type = types[i].type;
            return true;
        }
    }
    return error_set(error, REASON(MALFORMED_LINE), "\"%s\" is no type", TEXT_EXCERPT(word));
}

/* One item between the braces: a label, or the line's name in quotes. */
static bool parse_item(struct cursor *in, struct exported_line *line, struct error *error)
{
    struct tag label;
    bool is_quoted = next_is(in, '"');
    if (!take_name(in, &label.key, error))
        return false;
    if (!take(in, '=')) {
        if (!is_quoted || line->name.size > 0)
            return expected(in, "=", error);
        line->name = label.key;
        return true;
    }
    if (!take_quoted(in, &label.value, error))
        return false;
    if (label.value.size == 0)
        return true;
    if (line->label_count == KEY_MAX_TAGS)
        return error_set(error, REASON(TOO_MANY_TAGS), "it has more than the limit of %d tags",
                         KEY_MAX_TAGS);
    line->labels[line->label_count++] = label;
    return true;
}

static bool parse_series(struct cursor *in, struct exported_line *line, struct error *error)
{
    if (!next_is(in, '{') && !take_bare_name(in, &line->name, error))
        return false;
    const char *name_end = line->name.data + line->name.size;
    if (!take(in, '{'))
        return in->at > name_end || expected(in, "labels, or a space and a value", error);
    while (!take(in, '}')) {
        if (!parse_item(in, line, error))
            return false;
        if (!take(in, ',') && !next_is(in, '}'))
            return expected(in, "a comma or }", error);
    }
    return line->name.size > 0 || error_set(error, REASON(MALFORMED_LINE), "it has no name");
}

static bool take_number(struct cursor *in, const char *what, double *number, struct error *error)
{
    skip_blanks(in);
    struct cursor before = *in;
    struct text word = take_word(in);
    return number_parse(word.data, word.size, number) || expected(&before, what, error);
}

/* A # after the value starts an exemplar, which is one of the samples that are already counted. */
static bool is_at_end(struct cursor *in)
{
    return next_is(in, '#') || in->at == in->end;
}

static bool parse_sample(struct cursor *in, struct exported_line *line, struct error *error)
{
    if (!parse_series(in, line, error) || !take_number(in, "a number", &line->value, error))
        return false;
    if (!is_at_end(in)) {
        double stamp;
        if (!take_number(in, "a timestamp", &stamp, error))
            return false;
        if (!isfinite(stamp))
            return error_set(error, REASON(MALFORMED_LINE), "its timestamp is not finite");
        line->unix_seconds = stamp < LEAST_MILLISECONDS ? stamp : stamp / 1e3;
    }
    if (!is_at_end(in))
        return expected(in, "the end of the line", error);
    line->kind = EXPORTED_SAMPLE;
    return true;
}

bool exported_line_parse(char *text, size_t size, struct exported_line *line, struct error *error)
{
    struct cursor in = {text + text_bom_size((struct text){text, size}), text + size};
    line->kind = EXPORTED_NOTHING;
    line->name = text_of("");
    line->label_count = 0;
    line->unix_seconds = NAN;
    if (take(&in, '#'))
        return parse_comment(&in, line, error);
    return in.at == in.end || parse_sample(&in, line, error);
}

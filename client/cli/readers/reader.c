/* The words that all text input is made of: values and tags. */
#include "client/cli/readers/reader.h"

#include <ctype.h>
#include <fnmatch.h>
#include <unictype.h>
#include <unistr.h>

#include "proto/number.h"
#include "proto/sample.h"

#define BYTE_ORDER_MARK 0xfeff
#define ZERO_WIDTH_SPACE 0x200b
#define DOS_END_OF_FILE 0x1a
#define MINUS_SIGN "\xe2\x88\x92"

static bool is_padding(ucs4_t c)
{
    return uc_is_property_white_space(c) || c == BYTE_ORDER_MARK || c == ZERO_WIDTH_SPACE ||
           c == DOS_END_OF_FILE;
}

struct text reader_trim(struct text text)
{
    const uint8_t *begin = (const uint8_t *)text.data, *end = begin + text.size;
    ucs4_t c;
    while (begin < end) {
        int size = u8_mbtouc(&c, begin, (size_t)(end - begin));
        if (!is_padding(c))
            break;
        begin += size;
    }
    for (const uint8_t *last; (last = u8_prev(&c, end, begin)) && is_padding(c);)
        end = last;
    return (struct text){(const char *)begin, (size_t)(end - begin)};
}

static bool parse_number(struct text word, double *value)
{
    const size_t sign = strlen(MINUS_SIGN);
    if (word.size <= sign || memcmp(word.data, MINUS_SIGN, sign) != 0)
        return number_parse(word.data, word.size, value);
    if (word.data[sign] == '-' || word.data[sign] == '+' ||
        !number_parse(word.data + sign, word.size - sign, value))
        return false;
    *value = -*value;
    return true;
}

/* Returns advice on a word that is no number, as the end of a sentence. */
static const char *advise(struct text word)
{
    size_t digits = 0, commas = 0, points = 0, group_marks = 0, others = 0, group = 0;
    bool in_threes = true; /* every comma has three digits after it */
    bool after_comma = false;
    for (size_t at = 0; at < word.size;) {
        ucs4_t c;
        at += (size_t)u8_mbtouc(&c, (const uint8_t *)word.data + at, word.size - at);
        if (c == ';')
            return ": put blanks between values, not semicolons";
        if (c == '"')
            return ": leave out the quotes";
        if (c >= '0' && c <= '9') {
            digits++;
            group++;
            continue;
        }
        in_threes &= !after_comma || group == 3;
        after_comma = c == ',';
        group = 0;
        if (c == ',')
            commas++;
        else if (c == '.')
            points++;
        else if (c == '\'' || c == '_' || c == 0x2019 || is_padding(c))
            group_marks++;
        else if (c != '-' && c != '+' && c != 'e' && c != 'E')
            others++;
    }
    in_threes &= !after_comma || group == 3;
    if (digits == 0)
        return "";
    if (others > 0)
        return ": write it in decimal, with no unit or symbol";
    if (commas == 1 && points == 0 && group_marks == 0 && in_threes)
        return ": its comma could be a decimal comma or a thousands separator; write 1.234 or 1234";
    if (group_marks > 0 || (commas > 0 ? in_threes : points > 1))
        return ": leave out the thousands separators, and use a decimal point";
    if (commas > 0)
        return ": use a decimal point, not a decimal comma, with no thousands separators, and put "
               "blanks between values";
    return "";
}

bool reader_parse_value(struct text word, double *value, struct error *error)
{
    if (!number_parse(word.data, word.size, value)) {
        word = reader_trim(word);
        if (!parse_number(word, value))
            return error_set(error, REASON(BAD_REQUEST), "\"%s\" is not a number%s",
                             TEXT_EXCERPT(word), advise(word));
    }
    if (isinf(*value) && isdigit((unsigned char)word.data[word.size - 1]))
        return error_set(error, REASON(VALUE_TOO_LARGE), "%s is past the limit of 1e100 on a value",
                         TEXT_EXCERPT(word));
    return value_check(*value, error);
}

bool reader_parse_tag(const char *word, struct tag *tag, struct error *error)
{
    const char *equals = strchr(word, '=');
    if (!equals)
        return error_set(error, REASON(BAD_KEY), "\"%s\" is not a tag, which is KEY=VALUE",
                         TEXT_EXCERPT(text_of(word)));
    *tag = (struct tag){{word, (size_t)(equals - word)}, text_of(equals + 1)};
    return true;
}

bool reader_check_key(const char *name, const char *const *tags, struct error *error)
{
    /* One tag too many is enough for key_build to refuse. */
    struct tag parsed[KEY_MAX_TAGS + 1];
    size_t count = 0;
    for (; tags && count <= KEY_MAX_TAGS && tags[count]; count++)
        if (!reader_parse_tag(tags[count], &parsed[count], error))
            return false;
    struct key_buffer key;
    return key_build(&key, text_of(name), parsed, count, error);
}

bool reader_check_not_prometheus(struct text text, struct error *error)
{
    char line[READER_PROMETHEUS_BYTES + 1];
    size_t size = text.size < READER_PROMETHEUS_BYTES ? text.size : READER_PROMETHEUS_BYTES;
    if (!text_opens_with(text, "# TYPE ") && !memchr(text.data, '{', size))
        return true;
    *(char *)mempcpy(line, text.data, size) = '\0';
    line[strcspn(line, "\r\n")] = '\0';
    const char *pattern =
        *line == '#' ? "# TYPE +([! ]) @(counter|gauge|histogram|summary|untyped|unknown|info)"
                     : "+([[:alnum:]_:]){+([[:alnum:]_])=\"*";
    return fnmatch(pattern, line, FNM_EXTMATCH) != 0 ||
           error_set(
               error, REASON(BAD_REQUEST),
               "this is Prometheus' text format, which push does not read: its labels are "
               "no tags, and its counters no samples. Write lines such as NAME VALUE KEY=TAG");
}

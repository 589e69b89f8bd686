/* Text: values between blanks, or lines of "NAME VALUE [K=V]...". */
#include "client/cli/readers/reader.h"

#include <inttypes.h>

#include "proto/number.h"
#include "proto/sample.h"

#define BLANKS " \t\v\f"

static bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static bool ends_value(char c)
{
    return is_space(c) || c == '#';
}

static void send_batch(struct reader *reader)
{
    if (reader->batch_count > 0 && !reader->stopped)
        reader->stopped =
            !reader->sink->f64(reader->sink->context, reader->batch, reader->batch_count);
    reader->batch_count = 0;
}

static void give_error(struct reader *reader, struct error *error, bool fatal)
{
    error_prefix(error, "line %" PRIu64, reader->position + 1);
    send_batch(reader);
    if (!reader->stopped)
        reader->stopped = !reader->sink->invalid(reader->sink->context, error, fatal) || fatal;
}

/* Stops the reader if `text` opens with a line of Prometheus. */
static bool refuses_prometheus(struct reader *reader, struct text text)
{
    struct error error;
    if (!reader_check_not_prometheus(text, &error))
        give_error(reader, &error, true);
    return reader->stopped;
}

static void report(struct reader *reader, struct text bad, struct error *error)
{
    if (refuses_prometheus(reader, bad))
        return;
    /* Reading on through what is not text would push the stray digits in it. */
    bool fatal = !reader->has_sample;
    if (fatal && (text_opens_with(bad, "\xff\xfe") || text_opens_with(bad, "\xfe\xff")))
        error_format(error, REASON(BAD_REQUEST),
                     "the text is UTF-16: save it as UTF-8, or pipe it through iconv -f UTF-16");
    else if (fatal && memchr(bad.data, '\0', bad.size))
        error_format(error, REASON(BAD_REQUEST),
                     "this is UTF-16 or binary data, since it has NUL bytes: text must be UTF-8, "
                     "and raw values need --format f64 or f32");
    else
        fatal = false;
    give_error(reader, error, fatal);
}

static void report_too_long(struct reader *reader, struct text bad)
{
    struct error error;
    error_format(&error, REASON(BAD_REQUEST), "\"%s\" is longer than the limit of %d bytes",
                 TEXT_EXCERPT(bad), READER_MAX_BYTES);
    report(reader, bad, &error);
}

/* Passes blanks, line ends and what is being skipped. Returns the next word or comment. */
static const char *skip_to_word(struct reader *reader, const char *at, const char *end)
{
    for (; at < end; at++) {
        bool after_return = reader->after_return;
        reader->after_return = *at == '\r';
        if (is_line_end(*at)) {
            reader->position += *at == '\r' || !after_return;
            reader->skipping = SKIP_NOTHING;
        } else if (reader->skipping == SKIP_LINE) {
            continue;
        } else if (is_space(*at)) {
            reader->skipping = SKIP_NOTHING;
        } else if (reader->skipping == SKIP_NOTHING) {
            break;
        }
    }
    return at;
}

static void add_value(struct reader *reader, double value)
{
    reader->has_sample = true;
    reader->batch[reader->batch_count++] = value;
    if (reader->batch_count == READER_BATCH_VALUES)
        send_batch(reader);
}

/* Passes a comment, unless it shows the input to be in Prometheus' format. Returns false if it
 * takes more of the input to tell. */
static bool open_comment(struct reader *reader, struct text rest, bool at_end)
{
    size_t size = 0;
    while (size < rest.size && size < READER_PROMETHEUS_BYTES && !is_line_end(rest.data[size]))
        size++;
    if (size == rest.size && size < READER_PROMETHEUS_BYTES && !at_end)
        return false;
    if (!refuses_prometheus(reader, rest))
        reader->skipping = SKIP_LINE;
    return true;
}

/* A spreadsheet's error cell, such as #DIV/0!, is a lost value that looks like a comment. */
static void report_error_cell(struct reader *reader, struct text rest)
{
    static const char *const cells[] = {"#N/A",   "#DIV/0!", "#VALUE!", "#REF!",
                                        "#NAME?", "#NUM!",   "#NULL!",  "#SPILL!"};
    for (size_t i = 0; i < sizeof cells / sizeof *cells; i++) {
        if (text_opens_with(rest, cells[i])) {
            struct error error;
            error_format(&error, REASON(BAD_REQUEST), "%s is a spreadsheet's error, not a number",
                         cells[i]);
            report(reader, text_of(cells[i]), &error);
            reader->skipping = SKIP_WORD;
        }
    }
}

size_t reader_values(struct reader *reader, struct text data, bool at_end)
{
    const char *at = data.data, *end = at + data.size;
    while (!reader->stopped && (at = skip_to_word(reader, at, end)) < end) {
        if (*at == '#') {
            struct text rest = {at, (size_t)(end - at)};
            if (!open_comment(reader, rest, at_end))
                break;
            report_error_cell(reader, rest);
            continue;
        }
        double value;
        const char *stop = number_scan(at, end, &value);
        if (stop && stop < end && ends_value(*stop) && value_is_valid(value) &&
            stop - at <= READER_MAX_BYTES) {
            add_value(reader, value);
            at = stop;
            continue;
        }
        for (stop = at; stop < end && !ends_value(*stop);)
            stop++;
        struct text word = {at, (size_t)(stop - at)};
        struct error error;
        if (word.size > READER_MAX_BYTES) {
            report_too_long(reader, word);
            reader->skipping = SKIP_WORD;
        } else if (stop == end && !at_end) {
            break;
        } else if (reader_parse_value(word, &value, &error)) {
            add_value(reader, value);
        } else if (reader_trim(word).size > 0) {
            report(reader, word, &error);
        }
        at = stop;
    }
    send_batch(reader);
    return (size_t)(at - data.data);
}

/* Ends the next word with a NUL. Returns NULL at a comment or at the end of the line. */
static const char *take_word(char **rest)
{
    for (char *word; (word = strsep(rest, BLANKS));) {
        struct text trimmed = reader_trim(text_of(word));
        if (trimmed.size == 0)
            continue;
        word += trimmed.data - word;
        word[trimmed.size] = '\0';
        if (*word != '#')
            return word;
        *rest = NULL;
    }
    return NULL;
}

static bool read_line(struct reader *reader, struct text line, struct error *error)
{
    if (memchr(line.data, '\0', line.size))
        return error_set(error, REASON(BAD_REQUEST), "\"%s\" has a NUL byte", TEXT_EXCERPT(line));
    char copy[READER_MAX_BYTES + 1], *rest = copy;
    memcpy(copy, line.data, line.size);
    copy[line.size] = '\0';

    const char *name = take_word(&rest), *number = take_word(&rest);
    double value;
    if (!name)
        return true;
    if (!number)
        return error_set(error, REASON(BAD_REQUEST), "\"%s\" is not \"NAME VALUE [K=V]...\"%s",
                         TEXT_EXCERPT(text_of(name)),
                         number_parse(name, strlen(name), &value)
                             ? ": for values alone, name the series, as in welford push NAME"
                             : ", with blanks between");
    if (!reader_parse_value(text_of(number), &value, error))
        return false;

    /* One tag too many is enough for the check to refuse. */
    const char *tags[KEY_MAX_TAGS + 2];
    size_t count = 0;
    for (; reader->tags && count <= KEY_MAX_TAGS && reader->tags[count]; count++)
        tags[count] = reader->tags[count];
    for (const char *tag; count <= KEY_MAX_TAGS && (tag = take_word(&rest));)
        tags[count++] = tag;
    tags[count] = NULL;
    if (!reader_check_key(name, tags, error))
        return false;

    reader->has_sample = true;
    reader->stopped = !reader->sink->named(reader->sink->context, name, tags, value);
    return true;
}

size_t reader_lines(struct reader *reader, struct text data, bool at_end)
{
    const char *at = data.data, *end = at + data.size;
    while (!reader->stopped && (at = skip_to_word(reader, at, end)) < end) {
        if (*at == '#') {
            if (!open_comment(reader, (struct text){at, (size_t)(end - at)}, at_end))
                break;
            continue;
        }
        const char *stop = at;
        while (stop < end && !is_line_end(*stop))
            stop++;
        struct text line = {at, (size_t)(stop - at)};
        struct error error;
        if (line.size > READER_MAX_BYTES) {
            report_too_long(reader, line);
            reader->skipping = SKIP_LINE;
        } else if (stop == end && !at_end) {
            break;
        } else if (!refuses_prometheus(reader, line) && !read_line(reader, line, &error)) {
            report(reader, line, &error);
        }
        at = stop;
    }
    return (size_t)(at - data.data);
}

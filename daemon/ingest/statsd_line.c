#include "daemon/ingest/statsd_line.h"

#include <ctype.h>

#include "proto/number.h"
#include "proto/sample.h"

#define MIN_RATE 1e-9
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool starts_with(struct text text, const char *start)
{
    return text.size >= strlen(start) && memcmp(text.data, start, strlen(start)) == 0;
}

static struct text after(struct text text, size_t size)
{
    return (struct text){text.data + size, text.size - size};
}

/* Takes from `rest` the text before `mark`, and the mark. With no mark, rest's data becomes NULL.
 */
static struct text cut(struct text *rest, char mark)
{
    const char *found = memchr(rest->data, mark, rest->size);
    struct text part = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
    *rest = found ? after(*rest, part.size + 1) : (struct text){0};
    return part;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static struct text trim(struct text text)
{
    if (starts_with(text, BYTE_ORDER_MARK))
        text = after(text, strlen(BYTE_ORDER_MARK));
    while (text.size > 0 && is_blank(text.data[0]))
        text = after(text, 1);
    while (text.size > 0 && is_blank(text.data[text.size - 1]))
        text.size--;
    return text;
}

/* ---- Tags ---- */

static bool too_many_tags(struct error *error)
{
    return error_set(error, REASON(TOO_MANY_TAGS), "more than the limit of %d tags", KEY_MAX_TAGS);
}

static bool add_tags(struct statsd_line *line, struct text list, char separator,
                     struct error *error)
{
    while (list.data) {
        struct text value = cut(&list, separator);
        if (value.size == 0)
            continue;
        if (line->tag_count == STATSD_LINE_MAX_TAGS)
            return too_many_tags(error);
        struct text key = cut(&value, memchr(value.data, ':', value.size) ? ':' : '=');
        line->tags[line->tag_count++] = (struct tag){key, value.data ? value : text_of("")};
    }
    return true;
}

static int compare_keys_and_values(const void *left, const void *right)
{
    const struct tag *a = left, *b = right;
    int order = text_compare(a->key, b->key);
    return order ? order : text_compare(a->value, b->value);
}

/* Appends ",value" to the tag's value, which moves to the end of the joined values. */
static bool join_value(struct statsd_line *line, size_t *used, struct tag *tag, struct text value)
{
    char *end = line->joined_values + *used;
    size_t moved = *used > 0 && tag->value.data + tag->value.size == end ? 0 : tag->value.size;
    *used += moved + 1 + value.size;
    if (*used > sizeof line->joined_values)
        return false;
    if (moved)
        tag->value.data = memcpy(end, tag->value.data, moved);
    end[moved] = ',';
    memcpy(end + moved + 1, value.data, value.size);
    tag->value.size += 1 + value.size;
    return true;
}

/* A key that is given several values gets them all, in order. */
static bool join_tags(struct statsd_line *line, struct error *error)
{
    if (line->tag_count < 2)
        return true;
    qsort(line->tags, line->tag_count, sizeof *line->tags, compare_keys_and_values);
    struct tag *kept = line->tags, previous = *kept;
    size_t used = 0;
    for (size_t i = 1; i < line->tag_count; i++) {
        struct tag tag = line->tags[i];
        if (!text_equal(tag.key, previous.key))
            *++kept = tag;
        else if (previous.value.size == 0)
            *kept = tag;
        else if (!text_equal(tag.value, previous.value) &&
                 !join_value(line, &used, kept, tag.value))
            return error_set(error, REASON(KEY_TOO_LONG),
                             "the tags are longer than the limit of %d bytes", KEY_MAX_BYTES);
        previous = tag;
    }
    line->tag_count = (size_t)(kept - line->tags) + 1;
    return line->tag_count <= KEY_MAX_TAGS || too_many_tags(error);
}

/* InfluxDB's tags follow the name after commas, and Graphite's after semicolons. */
static bool parse_name(struct statsd_line *line, struct text text, struct error *error)
{
    size_t size = 0;
    while (size < text.size && text.data[size] != ',' && text.data[size] != ';')
        size++;
    line->name = (struct text){text.data, size};
    return size == text.size || add_tags(line, after(text, size + 1), text.data[size], error);
}

/* ---- Metrics ---- */

static bool parse_type(struct text text, enum statsd_type *type, struct error *error)
{
    static const struct {
        const char *name;
        enum statsd_type type;
    } types[] = {
        {"ms", STATSD_TIMING}, {"c", STATSD_COUNTER}, {"g", STATSD_GAUGE},
        {"h", STATSD_TIMING},  {"d", STATSD_TIMING},
    };
    for (size_t i = 0; i < LENGTH(types); i++) {
        *type = types[i].type;
        if (text_equal(text, text_of(types[i].name)))
            return true;
    }
    if (text_equal(text, text_of("s")))
        return error_set(error, REASON(UNSUPPORTED), "sets are not supported");
    return error_set(error, REASON(MALFORMED_LINE), "the type \"%s\" is not c, g, ms, h or d",
                     TEXT_EXCERPT(text));
}

static bool parse_values(struct statsd_line *line, struct text values, enum statsd_type type,
                         struct error *error)
{
    while (values.data) {
        struct text text = cut(&values, ':');
        double value;
        if (!number_parse(text.data, text.size, &value))
            return error_set(error, REASON(MALFORMED_LINE), "the value \"%s\" is not a number",
                             TEXT_EXCERPT(text));
        if (!value_check(value, error))
            return false;
        vec_push(&line->samples,
                 (struct statsd_sample){value, 1, type, statsd_is_sign(*text.data)});
    }
    return true;
}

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
    return starts_with(field, "T") && (field.size == 1 || !isalpha((unsigned char)field.data[1]));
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
    return starts_with(field, "#") || starts_with(field, "c:") || starts_with(field, "e:") ||
           starts_with(field, "card:") || is_timestamp(field);
}

/* Takes a type and its fields from `rest`, for `values`. A colon after the type or the rate starts
 * the values of another metric, which are left in `values`. */
static bool parse_metric(struct statsd_line *line, struct text *values, struct text *rest,
                         struct error *error)
{
    if (!rest->data)
        return error_set(error, REASON(MALFORMED_LINE), "the value has no |TYPE after it");
    size_t first = line->samples.count;
    struct text next = cut(rest, '|');
    enum statsd_type type;
    if (!parse_type(cut(&next, ':'), &type, error))
        return next.data ? error_wrap(error, "two lines may lack the newline between them") : false;
    if (!parse_values(line, *values, type, error))
        return false;

    double rate = 0;
    for (bool after_tags = false; !next.data && rest->data;) {
        struct text field = cut(rest, '|');
        if (after_tags && field.size <= 2 && parse_type(field, &type, error))
            return error_set(
                error, REASON(MALFORMED_LINE),
                "a type follows the tags: two lines may lack the newline between them");
        after_tags = starts_with(field, "#");
        if (starts_with(field, "@")) {
            next = after(field, 1);
            if (!parse_rate(cut(&next, ':'), &rate, error))
                return false;
        } else if (after_tags
                       ? !add_tags(line, after(field, 1), ',', error)
                       : is_timestamp(field) && !parse_timestamp(line, after(field, 1), error)) {
            return false;
        }
        line->is_dogstatsd |= is_dogstatsd_field(field);
    }
    for (size_t i = first; rate > 0 && i < line->samples.count; i++)
        line->samples.at[i].weight = 1 / rate;
    *values = next;
    return true;
}

bool statsd_line_parse(struct statsd_line *line, struct text text, struct error *error)
{
    line->samples.count = line->tag_count = 0;
    line->is_dogstatsd = line->has_timestamp = false;
    if (text.size > STATSD_LINE_MAX_BYTES + (text.size > 0 && text.data[text.size - 1] == '\r'))
        return error_set(error, REASON(LINE_TOO_LONG), "a line is longer than the limit of 64 KiB");
    text = trim(text);
    if (text.size == 0)
        return true;
    if (starts_with(text, "_e{") || starts_with(text, "_sc|"))
        return error_set(error, REASON(UNSUPPORTED), "events and service checks are not supported");
    if (starts_with(text, "|@")) /* as statsd_run_cut leaves it */
        return error_set(error, REASON(MALFORMED_LINE),
                         "a sample rate runs into the next name, and either could own its last "
                         "digit: end each message with a newline, or use UDP");

    struct text values = cut(&text, '|'), name = cut(&values, ':');
    if (!values.data)
        return error_set(error, REASON(MALFORMED_LINE), "a line must be NAME:VALUE|TYPE");
    if (!parse_name(line, name, error))
        return false;
    while (values.data)
        if (!parse_metric(line, &values, &text, error))
            return false;
    return join_tags(line, error);
}

bool statsd_line_key(const struct statsd_line *line, enum statsd_type type, struct key_buffer *key,
                     struct error *error)
{
    struct tag tags[KEY_MAX_TAGS + 1];
    size_t count = line->tag_count;
    memcpy(tags, line->tags, count * sizeof *tags);
    if (type != STATSD_TIMING)
        tags[count++] = (struct tag){text_of("metric_type"),
                                     text_of(type == STATSD_COUNTER ? "counter" : "gauge")};
    return key_build(key, line->name, tags, count, error);
}

void statsd_line_free(struct statsd_line *line)
{
    vec_free(&line->samples);
}

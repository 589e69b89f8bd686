#include "daemon/statsd/parser/series.h"

#include <stdlib.h>

#include "daemon/statsd/parser/text.h"

/* These tags are meant for Datadog's agent. One holds a pod's id, so each pod would make series. */
#define DATADOG_INTERNAL_PREFIX "dd.internal."

/* ---- Lists of tags ---- */

static bool too_many_tags(struct error *error)
{
    return error_set(error, REASON(TOO_MANY_TAGS), "more than the limit of %d tags", KEY_MAX_TAGS);
}

/* The key ends at the dialect's own `mark`, which is ':' or '=', or else at the other one. No key
 * can hold a '=', so that ends it in any dialect. */
static struct tag split_tag(struct text text, char mark)
{
    struct text value = text, key = text_cut(&value, '=');
    if ((mark == ':' || !value.data) && has_byte(key, ':')) {
        value = text;
        key = text_cut(&value, ':');
    }
    return (struct tag){key, value.data ? value : text_of("")};
}

static bool add_tags(struct statsd_series *series, struct text list, char separator, char mark,
                     struct error *error)
{
    while (list.data) {
        struct text text = text_cut(&list, separator);
        if (text_opens_with(text, "#")) /* some clients write it before every tag */
            text = after(text, 1);
        if (text.size == 0 || text_opens_with(text, DATADOG_INTERNAL_PREFIX))
            continue;
        if (series->tag_count == STATSD_LINE_MAX_TAGS)
            return too_many_tags(error);
        series->tags[series->tag_count++] = split_tag(text, mark);
    }
    return true;
}

bool statsd_series_add_field(struct statsd_series *series, struct text field, struct error *error)
{
    return add_tags(series, field, ',', ':', error);
}

/* ---- Tags in the name ---- */

static bool may_open_tags(char c)
{
    return c == ',' || c == ';' || c == '#' || c == '[';
}

/* The size of the text up to the bracket that closes its first byte, or 0 if none does. Brackets
 * nest, since a tag's value may be an IPv6 address. */
static size_t bracketed_size(struct text text)
{
    for (size_t at = 0, depth = 0; at < text.size; at++) {
        depth += text.data[at] == '[';
        if (text.data[at] == ']' && --depth == 0)
            return at + 1;
    }
    return 0;
}

static bool starts_with_key(struct text text)
{
    size_t at = 0;
    while (at < text.size && text.data[at] != '=' && !may_open_tags(text.data[at]))
        at++;
    return at < text.size && text.data[at] == '=';
}

/* The place of the byte that opens tags, or the size of the text. A '#' or '[' opens tags only with
 * a '=', since "Users#show" and "queue[3]" are names. */
static size_t find_tags(struct text text)
{
    for (size_t at = 0; at < text.size; at++) {
        if (!may_open_tags(text.data[at]))
            continue;
        struct text rest = after(text, at);
        if (*rest.data == '[') {
            size_t size = bracketed_size(rest);
            rest.size = size ? size : rest.size;
            if (has_byte(rest, '='))
                return at;
            at += rest.size - 1;
        } else if (*rest.data != '#' || starts_with_key(after(rest, 1))) {
            return at;
        }
    }
    return text.size;
}

/* SignalFx's brackets may stand anywhere in a name, which then comes in several parts. */
static bool extend_name(struct statsd_series *series, struct text part, struct error *error)
{
    struct text *name = &series->name;
    if (name->size + part.size > sizeof series->joined_name)
        return error_set(error, REASON(KEY_TOO_LONG),
                         "the name is longer than the limit of %d bytes", NAME_MAX_BYTES);
    name->data = memmove(series->joined_name, name->data, name->size);
    memcpy(series->joined_name + name->size, part.data, part.size);
    name->size += part.size;
    return true;
}

bool statsd_series_begin(struct statsd_series *series, struct text text, struct error *error)
{
    series->tag_count = 0;
    series->name = before(text, find_tags(text));
    text = after(text, series->name.size);
    while (text_opens_with(text, "[")) {
        size_t size = bracketed_size(text);
        if (size == 0)
            return error_set(error, REASON(MALFORMED_LINE),
                             "the tags \"%s\" have no closing bracket", TEXT_EXCERPT(text));
        struct text list = after(before(text, size - 1), 1), rest = after(text, size);
        struct text part = before(rest, find_tags(rest));
        if (!add_tags(series, list, ',', '=', error) || !extend_name(series, part, error))
            return false;
        text = after(rest, part.size);
    }
    /* The tags of InfluxDB (','), Librato ('#') and Graphite (';') run to the end. */
    series->name_ends_in_tag = text.size > 0;
    return text.size == 0 ||
           add_tags(series, after(text, 1), *text.data == ';' ? ';' : ',', '=', error);
}

/* ---- The key ---- */

static int compare_keys_and_values(const void *left, const void *right)
{
    const struct tag *a = left, *b = right;
    int order = text_compare(a->key, b->key);
    return order ? order : text_compare(a->value, b->value);
}

/* Appends ",value" to the tag's value, which moves to the end of the joined values. */
static bool join_value(struct statsd_series *series, size_t *used, struct tag *tag,
                       struct text value)
{
    char *end = series->joined_values + *used;
    size_t moved = *used > 0 && tag->value.data + tag->value.size == end ? 0 : tag->value.size;
    *used += moved + 1 + value.size;
    if (*used > sizeof series->joined_values)
        return false;
    if (moved)
        tag->value.data = memcpy(end, tag->value.data, moved);
    end[moved] = ',';
    memcpy(end + moved + 1, value.data, value.size);
    tag->value.size += 1 + value.size;
    return true;
}

bool statsd_series_end(struct statsd_series *series, struct error *error)
{
    if (series->tag_count < 2)
        return true;
    qsort(series->tags, series->tag_count, sizeof *series->tags, compare_keys_and_values);
    struct tag *last_distinct = series->tags, previous = *last_distinct;
    size_t used = 0;
    for (size_t i = 1; i < series->tag_count; i++) {
        struct tag tag = series->tags[i];
        if (!text_equal(tag.key, previous.key))
            *++last_distinct = tag;
        else if (previous.value.size == 0)
            *last_distinct = tag;
        else if (!text_equal(tag.value, previous.value) &&
                 !join_value(series, &used, last_distinct, tag.value))
            return error_set(error, REASON(KEY_TOO_LONG),
                             "the tags are longer than the limit of %d bytes", KEY_MAX_BYTES);
        previous = tag;
    }
    series->tag_count = (size_t)(last_distinct - series->tags) + 1;
    return series->tag_count <= KEY_MAX_TAGS || too_many_tags(error);
}

bool statsd_series_key(const struct statsd_series *series, enum statsd_type type,
                       struct key_buffer *key, struct error *error)
{
    struct tag tags[KEY_MAX_TAGS + 1];
    size_t count = series->tag_count;
    memcpy(tags, series->tags, count * sizeof *tags);
    static const char *const names[STATSD_TYPE_COUNT] = {[STATSD_COUNTER] = METRIC_COUNTER,
                                                         [STATSD_GAUGE] = METRIC_GAUGE,
                                                         [STATSD_SET] = METRIC_SET};
    if (names[type])
        tags[count++] = (struct tag){text_of(METRIC_TYPE_TAG), text_of(names[type])};
    return key_build(key, series->name, tags, count, error);
}

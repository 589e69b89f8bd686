#include "daemon/influx/parser/series.h"

#include "daemon/influx/parser/line.h"

/* The name and the tags without their escapes. Any that fill it are too long for a key. */
struct unescaped {
    char bytes[KEY_MAX_BYTES + 1];
    size_t size;
};

/* Appends the text without the backslash before each of `marks`, and returns what it appended. */
static struct text unescape(struct unescaped *out, struct text text, const char *marks)
{
    size_t start = out->size;
    for (size_t i = 0; i < text.size && out->size < sizeof out->bytes; i++)
        if (text.data[i] != '\\' || i + 1 == text.size || !text.data[i + 1] ||
            !strchr(marks, text.data[i + 1]))
            out->bytes[out->size++] = text.data[i];
    return (struct text){out->bytes + start, out->size - start};
}

/* Takes from `rest` the text before `mark`, and the mark. With no mark, it takes all, and sets
 * rest's data to NULL. */
static struct text take_until(struct text *rest, char mark)
{
    struct text part = {rest->data, influx_find_mark(*rest, mark)};
    *rest = part.size < rest->size
                ? (struct text){rest->data + part.size + 1, rest->size - part.size - 1}
                : (struct text){0};
    return part;
}

bool influx_series_hold(struct feed *feed, struct text series, struct text field,
                        struct feed_series *held, struct error *error)
{
    struct unescaped out;
    out.size = 0;
    struct text rest = series;
    if (unescape(&out, take_until(&rest, ','), ", ").size == 0)
        return error_set(error, REASON(BAD_KEY), "\"%s\" has no measurement", TEXT_EXCERPT(series));
    unescape(&out, text_of("."), "");
    unescape(&out, field, ",= ");
    struct text name = {out.bytes, out.size};

    struct tag tags[KEY_MAX_TAGS + 2]; /* one to pass the limit, and one for feed_hold */
    size_t count = 0;
    while (rest.data && count <= KEY_MAX_TAGS) {
        struct text value = take_until(&rest, ','), key = take_until(&value, '=');
        if (value.size == 0)
            return error_set(error, REASON(BAD_KEY), "the tag \"%s\" of \"%s\" has no value",
                             TEXT_EXCERPT(key), TEXT_EXCERPT(name));
        tags[count].key = unescape(&out, key, ",= ");
        tags[count++].value = unescape(&out, value, ",= ");
    }
    if (out.size == sizeof out.bytes)
        return error_set(error, REASON(KEY_TOO_LONG),
                         "\"%s\" with its tags is longer than the limit of %d bytes",
                         TEXT_EXCERPT(name), KEY_MAX_BYTES);
    return feed_hold(feed, name, tags, count, POINT_UNTYPED, held, error);
}

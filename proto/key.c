#include "proto/key.h"

#include <stdlib.h>

static bool check_name(struct text name, struct error *error)
{
    if (name.size == 0)
        return error_set(error, REASON(BAD_KEY), "the series name is empty");
    if (name.size > NAME_MAX_BYTES)
        return error_set(error, REASON(KEY_TOO_LONG),
                         "the name \"%s\" has %zu bytes, and the limit is %d", TEXT_EXCERPT(name),
                         name.size, NAME_MAX_BYTES);
    const char *fault = text_fault(name);
    if (fault)
        return error_set(error, REASON(BAD_KEY), "the name \"%s\" %s", TEXT_EXCERPT(name), fault);
    return true;
}

static bool check_tag(struct tag tag, struct error *error)
{
    const char *fault = text_fault(tag.key);
    if (tag.key.size == 0)
        fault = "has an empty key";
    else if (memchr(tag.key.data, '=', tag.key.size))
        fault = "has '=' in its key";
    else if (!fault)
        fault = text_fault(tag.value);
    if (fault)
        return error_set(error, REASON(BAD_KEY), "the tag \"%s=%s\" %s", TEXT_EXCERPT(tag.key),
                         TEXT_EXCERPT(tag.value), fault);
    return true;
}

static int compare_tags(const void *a, const void *b)
{
    return text_compare(((const struct tag *)a)->key, ((const struct tag *)b)->key);
}

static void append(struct key_buffer *key, char mark, struct text text)
{
    key->data[key->size++] = mark;
    memcpy(key->data + key->size, text.data, text.size);
    key->size += text.size;
}

bool key_build(struct key_buffer *key, struct text name, struct tag *tags, size_t tag_count,
               struct error *error)
{
    if (!check_name(name, error))
        return false;
    if (tag_count > KEY_MAX_TAGS)
        return error_set(error, REASON(TOO_MANY_TAGS), "\"%s\" has more than the limit of %d tags",
                         TEXT_EXCERPT(name), KEY_MAX_TAGS);
    if (tag_count > 1)
        qsort(tags, tag_count, sizeof *tags, compare_tags);

    memcpy(key->data, name.data, name.size);
    key->size = name.size;
    for (size_t i = 0; i < tag_count; i++) {
        if (!check_tag(tags[i], error))
            return false;
        if (i > 0 && text_equal(tags[i].key, tags[i - 1].key)) {
            if (text_equal(tags[i].value, tags[i - 1].value))
                continue;
            return error_set(error, REASON(BAD_KEY), "the tag \"%s\" is given two values",
                             TEXT_EXCERPT(tags[i].key));
        }
        if (key->size + 2 + tags[i].key.size + tags[i].value.size > KEY_MAX_BYTES)
            return error_set(error, REASON(KEY_TOO_LONG),
                             "\"%s\" with its tags is longer than the limit of %d bytes",
                             TEXT_EXCERPT(name), KEY_MAX_BYTES);
        append(key, KEY_TAG_MARK, tags[i].key);
        append(key, KEY_VALUE_MARK, tags[i].value);
    }
    key->data[key->size] = '\0';
    return true;
}

/* Takes from `rest` the text before `mark`, and the mark. */
static struct text take_until(struct text *rest, char mark)
{
    const char *end = memchr(rest->data, mark, rest->size);
    struct text part = {rest->data, end ? (size_t)(end - rest->data) : rest->size};
    size_t taken = part.size + (end != NULL);
    *rest = (struct text){rest->data + taken, rest->size - taken};
    return part;
}

struct text key_name(struct text key)
{
    return take_until(&key, KEY_TAG_MARK);
}

size_t key_tags(struct text key, struct tag tags[KEY_MAX_TAGS])
{
    size_t count = 0;
    take_until(&key, KEY_TAG_MARK);
    for (; key.size > 0 && count < KEY_MAX_TAGS; count++) {
        tags[count].key = take_until(&key, KEY_VALUE_MARK);
        tags[count].value = take_until(&key, KEY_TAG_MARK);
    }
    return count;
}

bool key_find_tag(struct text key, const char *tag, struct text *value)
{
    struct tag tags[KEY_MAX_TAGS];
    for (size_t count = key_tags(key, tags); count-- > 0;) {
        if (text_equal(tags[count].key, text_of(tag))) {
            *value = tags[count].value;
            return true;
        }
    }
    return false;
}

struct text key_metric_type(struct text key)
{
    struct text type;
    return key_find_tag(key, METRIC_TYPE_TAG, &type) ? type : text_of("");
}

const char *key_describe(struct text key, char *out, size_t out_size)
{
    char plain[KEY_MAX_BYTES + 1];
    size_t size = key.size, name_size = key_name(key).size;
    memcpy(plain, key.data, size);
    for (size_t i = name_size; i < size; i++) {
        if (plain[i] == KEY_TAG_MARK)
            plain[i] = i == name_size ? '{' : ',';
        else if (plain[i] == KEY_VALUE_MARK)
            plain[i] = '=';
    }
    if (size > name_size)
        plain[size++] = '}';
    return text_escape((struct text){plain, size}, out, out_size);
}

/* A series' key: its name and tags in one canonical string.
 *
 * The name comes first, then for each tag, in the order of their keys: \x01 key \x02 value. Names
 * and tags hold no control characters, so comparing keys bytewise sorts by name and then by tags.
 * Stores hold keys in this form. */
#pragma once

#include "proto/error.h"
#include "proto/text.h"

#define NAME_MAX_BYTES 512
#define KEY_MAX_TAGS 64
#define KEY_MAX_BYTES 4096
#define KEY_TAG_MARK '\x01'
#define KEY_VALUE_MARK '\x02'

/* This tag tells a counter, a gauge and a set of one name from each other, and from a timing. */
#define METRIC_TYPE_TAG "metric_type"
#define METRIC_COUNTER "counter"
#define METRIC_GAUGE "gauge"
#define METRIC_SET "set"

struct tag {
    struct text key, value;
};

struct key_buffer {
    size_t size;
    char data[KEY_MAX_BYTES + 1]; /* ends in NUL */
};

static inline struct text key_text(const struct key_buffer *key)
{
    return (struct text){key->data, key->size};
}

/* Checks the name and tags against the limits, and joins them. Sorts `tags`. */
bool key_build(struct key_buffer *key, struct text name, struct tag *tags, size_t tag_count,
               struct error *error);

/* These split a key that key_build made. The results point into the key. */
struct text key_name(struct text key);
size_t key_tags(struct text key, struct tag tags[KEY_MAX_TAGS]);

/* Whether the key has that tag. If so, `value` points into the key. */
bool key_find_tag(struct text key, const char *tag, struct text *value);

/* The value of the key's METRIC_TYPE_TAG, which is empty if it has none. */
struct text key_metric_type(struct text key);

/* Writes name{k=v,k=v} for a message, cut to fit. Returns `out`. */
const char *key_describe(struct text key, char *out, size_t out_size);

/* Describes a key in a temporary buffer, which is valid to the end of the enclosing block. */
#define KEY_EXCERPT(key) key_describe(key, (char[200]){0}, 200)

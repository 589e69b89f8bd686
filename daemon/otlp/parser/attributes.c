#include "daemon/otlp/parser/attributes.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/intake/feed.h"
#include "proto/number.h"

/* SDKs and the Collector fill these namespaces by themselves, with ids, versions and command lines.
 * As tags, most would make new series for each process, or show its secrets. */
static const char *const detected[] = {
    "alibaba",      "android",   "app",        "aws",        "azure",  "browser",   "cloud",
    "cloudfoundry", "container", "deployment", "device",     "faas",   "gcp",       "heroku",
    "host",         "k8s",       "oci",        "openshift",  "oracle", "os",        "otel",
    "process",      "service",   "telemetry",  "user_agent", "vcs",    "webengine",
};

/* The attributes there that outlast a process, and that say what it is or where it runs. */
static const char *const lasting[] = {
    "cloud.availability_zone",
    "cloud.region",
    "container.name",
    "deployment.environment",
    "deployment.environment.name",
    "faas.name",
    "host.name",
    "k8s.cluster.name",
    "k8s.container.name",
    "k8s.cronjob.name",
    "k8s.daemonset.name",
    "k8s.deployment.name",
    "k8s.namespace.name",
    "k8s.node.name",
    "k8s.statefulset.name",
    "service.name",
    "service.namespace",
};

static bool is_among(struct text text, const char *const *words, size_t count)
{
    while (count > 0 && !text_equal(text, text_of(words[count - 1])))
        count--;
    return count > 0;
}

static bool is_tag_of_resource(struct text key)
{
    const char *dot = memchr(key.data, '.', key.size);
    return !dot ||
           !is_among((struct text){key.data, (size_t)(dot - key.data)}, detected,
                     LENGTH(detected)) ||
           is_among(key, lasting, LENGTH(lasting));
}

/* ---- Values ---- */

/* An Item and a Value differ only in the type of their array. */
#define PLAIN_OF(value)                                                                            \
    ((struct plain){                                                                               \
        (value)->has_string_value ? &(value)->string_value : NULL,                                 \
        (value)->has_bool_value ? &(value)->bool_value : NULL,                                     \
        (value)->has_int_value ? &(value)->int_value : NULL,                                       \
        (value)->has_double_value ? &(value)->double_value : NULL,                                 \
        (value)->array_value || (value)->kvlist_value || (value)->has_bytes_value,                 \
    })

/* A value that is no array. All zero is OTLP's empty value. */
struct plain {
    const ProtobufCBinaryData *string;
    const protobuf_c_boolean *boolean;
    const int64_t *integer;
    const double *real;
    bool is_other;
};

static struct text format_plain(struct plain value, char out[NUMBER_TEXT_SIZE])
{
    if (value.string)
        return text_of_bytes(*value.string);
    if (value.boolean)
        return text_of(*value.boolean ? "true" : "false");
    if (value.integer)
        return (struct text){out,
                             (size_t)snprintf(out, NUMBER_TEXT_SIZE, "%" PRId64, *value.integer)};
    return text_of(value.real ? number_format(*value.real, out) : "");
}

static char *write_item(char *at, struct plain item)
{
    struct text text = format_plain(item, (char[NUMBER_TEXT_SIZE]){0});
    if (!item.string)
        return text.size ? mempcpy(at, text.data, text.size) : stpcpy(at, "null");
    *at++ = '"';
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '"' || text.data[i] == '\\')
            *at++ = '\\';
        *at++ = text.data[i];
    }
    *at++ = '"';
    return at;
}

/* As JSON, which is how OpenTelemetry shows an array to other protocols. */
static bool format_array(const Otlp__Array *array, struct arena *arena, struct text *text)
{
    size_t room = sizeof "[]";
    for (size_t i = 0; i < array->n_values; i++)
        room += NUMBER_TEXT_SIZE + 2 * array->values[i]->string_value.len;
    char *start = arena_alloc(arena, room), *at = stpcpy(start, "[");
    for (size_t i = 0; i < array->n_values; i++) {
        struct plain item = PLAIN_OF(array->values[i]);
        if (item.is_other)
            return false;
        at = write_item(i > 0 ? stpcpy(at, ",") : at, item);
    }
    *text = (struct text){start, (size_t)(stpcpy(at, "]") - start)};
    return true;
}

/* Returns false, with an empty text, for a value that no tag can have. */
static bool format_value(const Otlp__Value *value, struct arena *arena, struct text *text)
{
    *text = text_of("");
    if (!value)
        return true;
    if (value->array_value)
        return format_array(value->array_value, arena, text);
    struct plain plain = PLAIN_OF(value);
    *text = format_plain(plain, arena_alloc(arena, NUMBER_TEXT_SIZE));
    return !plain.is_other;
}

/* ---- Tags ---- */

static bool append(struct otlp_tags *tags, struct tag tag, struct error *error)
{
    if (tags->count == KEY_MAX_TAGS)
        return error_set(error, REASON(TOO_MANY_TAGS), "it has more than the limit of %d tags",
                         KEY_MAX_TAGS);
    tags->at[tags->count++] = tag;
    return true;
}

bool otlp_tags_of_point(struct otlp_tags *tags, Otlp__Attribute *const *attributes, size_t count,
                        struct arena *arena, struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        struct tag tag = {.key = text_of_bytes(attributes[i]->key)};
        if (!format_value(attributes[i]->value, arena, &tag.value))
            return error_set(error, REASON(UNSUPPORTED),
                             "the attribute \"%s\" is a map, bytes or a nested array, which no tag "
                             "can hold",
                             TEXT_EXCERPT(tag.key));
        if (!append(tags, tag, error))
            return false;
    }
    return true;
}

bool otlp_tags_of_resource(struct otlp_tags *tags, const Otlp__Resource *resource,
                           struct arena *arena, struct error *error)
{
    for (size_t i = 0; i < resource->n_attributes; i++) {
        struct tag tag = {.key = text_of_bytes(resource->attributes[i]->key)};
        if (is_tag_of_resource(tag.key) &&
            format_value(resource->attributes[i]->value, arena, &tag.value) &&
            !append(tags, tag, error))
            return false;
    }
    return true;
}

bool otlp_tags_inherit(struct otlp_tags *tags, struct text key, struct error *error)
{
    struct tag inherited[KEY_MAX_TAGS];
    size_t own = tags->count;
    for (size_t i = 0, count = key_tags(key, inherited); i < count; i++) {
        size_t place = 0;
        while (place < own && !text_equal(tags->at[place].key, inherited[i].key))
            place++;
        if (place == own && !append(tags, inherited[i], error))
            return false;
    }
    return true;
}

uint64_t otlp_attributes_hash(Otlp__Attribute *const *attributes, size_t count, struct arena *arena)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        struct text value;
        format_value(attributes[i]->value, arena, &value);
        sum += feed_hash(value, feed_hash(text_of_bytes(attributes[i]->key), 0));
    }
    return sum;
}

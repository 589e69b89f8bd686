#include "daemon/otlp/parser/json.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include <jansson.h>

#include "proto/number.h"

static bool is_spelling_of(struct text name, const char *snake_case)
{
    const char *at = name.data, *end = at + name.size;
    for (; *snake_case && at < end; snake_case++, at++) {
        if (*snake_case == '_' && *at == toupper((unsigned char)snake_case[1]) && *at)
            snake_case++;
        else if (*at != *snake_case)
            return false;
    }
    return !*snake_case && at == end;
}

const ProtobufCFieldDescriptor *otlp_json_find(const ProtobufCMessageDescriptor *type,
                                               struct text name)
{
    for (unsigned i = 0; i < type->n_fields; i++)
        if (is_spelling_of(name, type->fields[i].name))
            return &type->fields[i];
    return NULL;
}

/* ---- Numbers ---- */

static bool get_double(const json_t *json, double *value)
{
    *value = json_number_value(json);
    return json_is_number(json) ||
           (json_is_string(json) &&
            number_parse(json_string_value(json), json_string_length(json), value));
}

/* A whole number, as its sign and its magnitude. */
struct whole {
    bool is_negative;
    uint64_t magnitude;
};

static bool get_digits(const json_t *json, struct whole *whole)
{
    const char *text = json_string_value(json);
    if (!text || !isdigit((unsigned char)text[*text == '-']))
        return false;
    char *end;
    errno = 0;
    *whole = (struct whole){*text == '-', strtoull(text + (*text == '-'), &end, 10)};
    return errno == 0 && end == text + json_string_length(json);
}

static bool get_whole(const json_t *json, struct whole *whole)
{
    double value;
    if (json_is_integer(json)) {
        json_int_t integer = json_integer_value(json);
        *whole = (struct whole){integer < 0, integer < 0 ? -(uint64_t)integer : (uint64_t)integer};
    } else if (!get_digits(json, whole)) {
        if (!get_double(json, &value) || value != floor(value) || fabs(value) >= 0x1p64)
            return false;
        *whole = (struct whole){value < 0, (uint64_t)fabs(value)};
    }
    return true;
}

/* Stores an integer of `size` bytes. */
static bool read_integer(const json_t *json, void *into, size_t size, bool is_signed)
{
    struct whole whole;
    if (!get_whole(json, &whole))
        return false;
    uint64_t most = UINT64_MAX >> (64 - 8 * size + is_signed);
    if (whole.magnitude > (!whole.is_negative ? most : is_signed ? most + 1 : 0))
        return false;
    uint64_t bits = whole.is_negative ? -whole.magnitude : whole.magnitude;
    if (size == sizeof(uint32_t))
        *(uint32_t *)into = (uint32_t)bits;
    else
        *(uint64_t *)into = bits;
    return true;
}

static bool read_enum(const json_t *json, const ProtobufCEnumDescriptor *type, int *into)
{
    const ProtobufCEnumValue *named =
        json_is_string(json)
            ? protobuf_c_enum_descriptor_get_value_by_name(type, json_string_value(json))
            : NULL;
    if (named)
        *into = named->value;
    return named || read_integer(json, into, sizeof *into, true);
}

/* ---- Messages ---- */

static bool read_message(json_t *json, const ProtobufCMessageDescriptor *type, void *into,
                         struct arena *arena, struct error *error);

static bool refuse(const ProtobufCFieldDescriptor *field, const char *expected, struct error *error)
{
    return error_set(error, REASON(MALFORMED_FRAME), "%s is not %s", field->name, expected);
}

/* It recurses only as deep as the messages of otlp.proto nest. */
static bool read_value(json_t *json, const ProtobufCFieldDescriptor *field, void *into,
                       struct arena *arena, struct error *error)
{
    static const char in_range[] = "a whole number in its range";
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        return json_is_object(json) ? read_message(json, field->descriptor, into, arena, error)
                                    : refuse(field, "an object", error);
    case PROTOBUF_C_TYPE_BYTES:
        if (!json_is_string(json))
            return refuse(field, "a string", error);
        *(ProtobufCBinaryData *)into = (ProtobufCBinaryData){
            json_string_length(json),
            arena_copy(arena, json_string_value(json), json_string_length(json))};
        return true;
    case PROTOBUF_C_TYPE_BOOL:
        *(protobuf_c_boolean *)into = json_is_true(json);
        return json_is_boolean(json) || refuse(field, "true or false", error);
    case PROTOBUF_C_TYPE_DOUBLE:
        return get_double(json, into) || refuse(field, "a number", error);
    case PROTOBUF_C_TYPE_ENUM:
        return read_enum(json, field->descriptor, into) || refuse(field, "a known value", error);
    case PROTOBUF_C_TYPE_SINT32:
    case PROTOBUF_C_TYPE_UINT32:
        return read_integer(json, into, sizeof(uint32_t), field->type == PROTOBUF_C_TYPE_SINT32) ||
               refuse(field, in_range, error);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SFIXED64:
        return read_integer(json, into, sizeof(int64_t), true) || refuse(field, in_range, error);
    default:
        return read_integer(json, into, sizeof(uint64_t), false) || refuse(field, in_range, error);
    }
}

/* The items of a list in otlp.proto are messages or counts. */
static bool read_list(json_t *json, const ProtobufCFieldDescriptor *field, char *message,
                      struct arena *arena, struct error *error)
{
    if (!json_is_array(json))
        return refuse(field, "a list", error);
    size_t count = json_array_size(json);
    size_t size = field->type == PROTOBUF_C_TYPE_MESSAGE ? sizeof(void *) : sizeof(uint64_t);
    char *items = arena_alloc(arena, count * size);
    memcpy(message + field->offset, &items, sizeof items);
    memcpy(message + field->quantifier_offset, &count, sizeof count);
    for (size_t i = 0; i < count; i++)
        if (!read_value(json_array_get(json, i), field, items + i * size, arena, error))
            return false;
    return true;
}

static bool read_member(json_t *json, const ProtobufCFieldDescriptor *field, char *message,
                        struct arena *arena, struct error *error)
{
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return read_list(json, field, message, arena, error);
    if (field->type != PROTOBUF_C_TYPE_MESSAGE)
        *(protobuf_c_boolean *)(message + field->quantifier_offset) = true;
    return read_value(json, field, message + field->offset, arena, error);
}

static bool read_message(json_t *json, const ProtobufCMessageDescriptor *type, void *into,
                         struct arena *arena, struct error *error)
{
    char *message = arena_message(arena, type);
    memcpy(into, &message, sizeof message);
    const char *key;
    json_t *member;
    json_object_foreach(json, key, member)
    {
        const ProtobufCFieldDescriptor *field = otlp_json_find(type, text_of(key));
        if (field && !json_is_null(member) && !read_member(member, field, message, arena, error))
            return false;
    }
    return true;
}

bool otlp_json_read(struct otlp_field field, void *into, struct arena *arena, struct error *error)
{
    const size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
    struct text text = field.value;
    json_error_t fault;
    json_t *json = json_loadb(text.data, text.size, flags, &fault);
    /* JavaScript writes a double below 1e21 as an integer, which may not fit jansson's. */
    if (!json && json_error_code(&fault) == json_error_numeric_overflow)
        json = json_loadb(text.data, text.size, flags | JSON_DECODE_INT_AS_REAL, &fault);
    if (!json)
        return error_set(error, REASON(MALFORMED_FRAME), "it is not valid JSON: %s",
                         TEXT_EXCERPT(text_of(fault.text)));
    bool is_read = read_value(json, field.known, into, arena, error);
    json_decref(json);
    return is_read;
}

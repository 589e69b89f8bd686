/* The protobuf form. protobuf-c can only unpack a whole message, so the fields of a container are
 * found here, and it unpacks the resources, scopes and points. */
#include "daemon/base/varint.h"
#include "daemon/otlp/parser/form.h"

#define WIRE_TYPE_BITS 3
#define MAX_TAG ((uint64_t)UINT32_MAX)

static bool take_varint(const char **at, const char *end, uint64_t *value)
{
    for (const char *byte = *at; byte < end && byte < *at + VARINT_MAX_BYTES; byte++) {
        if ((uint8_t)*byte < 0x80) {
            *value = varint_read(at);
            return true;
        }
    }
    return false;
}

static bool stop(struct otlp_fields *fields, const char *fault)
{
    fields->fault = fault;
    return false;
}

/* Of the types that a container's fields have. */
static ProtobufCWireType wire_type_of(const ProtobufCFieldDescriptor *known)
{
    return known->type == PROTOBUF_C_TYPE_MESSAGE || known->type == PROTOBUF_C_TYPE_BYTES
               ? PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED
               : PROTOBUF_C_WIRE_TYPE_VARINT;
}

static bool next(struct otlp_fields *fields, struct otlp_field *field)
{
    static const char cut_short[] = "a field is cut short";
    const char *at = fields->at, *end = fields->end;
    uint64_t tag, size;
    if (at == end)
        return false;
    if (!take_varint(&at, end, &tag) || tag > MAX_TAG || tag >> WIRE_TYPE_BITS == 0)
        return stop(fields, "a field has no valid number");
    ProtobufCWireType wire_type = tag & ((1 << WIRE_TYPE_BITS) - 1);
    if (wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) {
        if (!take_varint(&at, end, &size))
            return stop(fields, cut_short);
    } else if (wire_type == PROTOBUF_C_WIRE_TYPE_VARINT) {
        const char *after = at;
        if (!take_varint(&after, end, &size))
            return stop(fields, cut_short);
        size = (uint64_t)(after - at);
    } else if (wire_type == PROTOBUF_C_WIRE_TYPE_64BIT || wire_type == PROTOBUF_C_WIRE_TYPE_32BIT) {
        size = wire_type == PROTOBUF_C_WIRE_TYPE_64BIT ? sizeof(uint64_t) : sizeof(uint32_t);
    } else {
        return stop(fields, *fields->at == '{' ? "it looks like JSON, which needs the Content-Type "
                                                 "application/json"
                                               : "a field has no valid wire type");
    }
    if (size > (uint64_t)(end - at))
        return stop(fields, cut_short);
    field->known =
        protobuf_c_message_descriptor_get_field(fields->type, (unsigned)(tag >> WIRE_TYPE_BITS));
    if (field->known && wire_type != wire_type_of(field->known))
        return stop(fields, "a field has the wrong wire type");
    field->value = (struct text){at, size};
    fields->at = at + size;
    return true;
}

static bool read_field(struct otlp_field field, void *into, struct arena *arena,
                       struct error *error)
{
    ProtobufCBinaryData bytes = text_to_bytes(field.value);
    if (field.known->type == PROTOBUF_C_TYPE_MESSAGE) {
        void *message = arena_unpack(arena, field.known->descriptor, bytes.data, bytes.len);
        memcpy(into, &message, sizeof message);
        return message || error_set(error, REASON(MALFORMED_FRAME), "it is not valid protobuf");
    }
    if (field.known->type == PROTOBUF_C_TYPE_BYTES)
        *(ProtobufCBinaryData *)into = bytes;
    else /* an enum or a bool */
        *(int *)into = (int)varint_read(&field.value.data);
    return true;
}

const struct otlp_form otlp_protobuf = {"protobuf", next, read_field};

/* Reads JSON into the structs of otlp.proto, by protobuf's rules for JSON: a field's name is in
 * lowerCamelCase or as written, a number may be a string, an enum may be its name, and null is the
 * same as no field. Pure. */
#pragma once

#include "daemon/otlp/parser/form.h"

/* Returns NULL if the type has no such field. */
const ProtobufCFieldDescriptor *otlp_json_find(const ProtobufCMessageDescriptor *type,
                                               struct text name);

/* The `read` of the JSON form. */
bool otlp_json_read(struct otlp_field field, void *into, struct arena *arena, struct error *error);

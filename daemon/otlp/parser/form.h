/* The two forms of a request, protobuf and JSON. Each finds the fields of a message without reading
 * them, and reads one field into the structs of otlp.proto. The rest of the folder sees only those.
 * Pure. */
#pragma once

#include <stdint.h>

#include "daemon/base/arena.h"
#include "otlp.pb-c.h"
#include "proto/error.h"
#include "proto/text.h"

/* One item of a repeated field is a field of its own. */
struct otlp_field {
    const ProtobufCFieldDescriptor *known; /* NULL unless otlp.proto has it */
    struct text value;
};

/* A place among a message's fields. At first, all but `type`, `at` and `end` is zero. */
struct otlp_fields {
    const ProtobufCMessageDescriptor *type;
    const char *at, *end;
    const char *fault; /* what is wrong at `at`, or NULL */

    /* For JSON. */
    bool is_open, needs_comma;
    const ProtobufCFieldDescriptor *list; /* the field among whose items it is, or NULL */
};

struct otlp_form {
    const char *name;
    /* Returns false at the message's end, or at a fault. It takes the containers of otlp.proto. */
    bool (*next)(struct otlp_fields *fields, struct otlp_field *field);
    /* Writes a known field's value to `into`, in the type that protobuf-c gives it. The value may
     * point into the arena and into the body. */
    bool (*read)(struct otlp_field field, void *into, struct arena *arena, struct error *error);
};

extern const struct otlp_form otlp_protobuf, otlp_json;

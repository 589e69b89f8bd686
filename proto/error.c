#include "proto/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "proto/text.h"

/* The text travels in protobuf strings, which must be UTF-8 whatever bytes a path has. */
void error_format(struct error *error, reason_t reason, const char *format, ...)
{
    char raw[sizeof error->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    error->reason = reason;
    text_escape(text_of(raw), error->text, sizeof error->text);
}

void error_prefix(struct error *error, const char *format, ...)
{
    struct error cause = *error;
    char context[sizeof error->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    error_format(error, cause.reason, "%s: %s", context, cause.text);
}

const char *reason_name(reason_t reason, char name[REASON_NAME_SIZE])
{
    const ProtobufCEnumValue *value =
        protobuf_c_enum_descriptor_get_value(&welford__reason__descriptor, (int)reason);
    if (value)
        snprintf(name, REASON_NAME_SIZE, "%s", value->name);
    else
        snprintf(name, REASON_NAME_SIZE, "reason_%d", (int)reason);
    for (char *c = name; *c; c++)
        if (*c >= 'A' && *c <= 'Z')
            *c += 'a' - 'A';
    return name;
}

bool reason_is_transient(reason_t reason)
{
    return reason == REASON(CONNECTION_LIMIT) || reason == REASON(OVERLOADED) ||
           reason == REASON(DRAINING);
}

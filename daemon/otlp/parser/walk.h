/* Goes through a request's containers to its points, in short steps and with no memory but its own.
 * Pure.
 *
 * Fields come in any order, and a metric's temporality usually follows its points. So each
 * container is passed twice: first for its *heads*, the fields that all its points share, and then
 * for its children. A container that is broken is found in the first pass, and gives no point. So
 * nothing counts of a request that is cut short. */
#pragma once

#include "daemon/otlp/parser/form.h"

enum otlp_level {
    OTLP_REQUEST,
    OTLP_RESOURCE,
    OTLP_SCOPE,
    OTLP_METRIC,
    OTLP_DATA,
    OTLP_LEVELS
};

/* A head that was not sent is all zero. */
struct otlp_heads {
    struct otlp_field resource, scope, name, temporality, is_monotonic;
    const ProtobufCMessageDescriptor *data; /* Gauge, Sum and so on */
};

/* A point, or a container that is refused. */
struct otlp_record {
    struct otlp_heads heads;
    struct otlp_field point;
    const char *end; /* in the body; it rises from each record to the next */

    const char *fault; /* NULL for a point */
    const char *fault_at;
};

struct otlp_walk {
    const struct otlp_form *form;
    size_t depth; /* how many containers are open; 0 at the end */
    struct otlp_container {
        const char *start;
        struct otlp_fields fields;
        bool has_heads;   /* the first pass is over */
        bool has_unknown; /* of its fields */
        size_t children;
    } open[OTLP_LEVELS];
    struct otlp_heads heads;
    size_t steps, passed_bytes; /* the work so far */
};

void otlp_walk_start(struct otlp_walk *walk, const struct otlp_form *form, struct text body);

/* Passes one field. Returns true if that has filled `record`. The walk must not be at its end. */
bool otlp_walk_step(struct otlp_walk *walk, struct otlp_record *record);

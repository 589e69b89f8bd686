/* Adds the records of a walk to a feed. This is the one mapping from OTLP's metrics to series, for
 * both forms. Pure. */
#pragma once

#include "daemon/intake/feed.h"
#include "daemon/otlp/parser/walk.h"

/* The most that is parsed at once: a point, a resource or a scope. */
#define OTLP_PART_MAX_BYTES (256u << 10)

/* A head, as far as the points need it. It is kept while they share it, since it can be far larger
 * than they are. */
struct otlp_head {
    const char *source; /* its place in the body; NULL if it was not sent */
    bool is_read, is_valid;
    struct error error;
    uint64_t hash;         /* of a resource or a scope */
    int number;            /* a temporality, or whether a sum is monotonic */
    struct key_buffer key; /* a resource's tags, or a metric's name */
};

/* All zero, apart from `form` and `body`, is ready for use. It owns no memory. */
struct otlp_points {
    const struct otlp_form *form;
    const char *body; /* for the places in messages */
    bool is_from_sdk; /* which, unlike a relay, knows when each total began */
    struct otlp_head resource, scope, name, temporality, is_monotonic;
    struct error warning; /* about the first point that counted with no quantiles, or empty */
};

/* What is refused is counted in the intake's `refusals`. Both use the arena only during the call.
 */
void otlp_points_add(struct otlp_points *points, const struct otlp_record *record,
                     struct feed *feed, struct arena *arena);
bool otlp_points_is_before(const struct otlp_points *points, const struct otlp_record *record,
                           double unix_seconds, struct arena *arena);

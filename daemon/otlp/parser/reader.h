/* Reads the body of one request in slices, as http/decoder.h asks, so that no turn of the worker's
 * loop takes long. Pure. */
#pragma once

#include "daemon/otlp/parser/points.h"

/* All zero, apart from `form`, is ready for use. */
struct otlp_reader {
    const struct otlp_form *form;
    struct otlp_walk walk;
    struct otlp_points points;
    bool has_slice; /* which is not decoded yet */
    struct text slice;
    VEC(struct otlp_record) records; /* in that slice */
};

/* The slice after byte `from`, which takes about as long to decode as `size` bytes of points. It is
 * empty while the walk is on its way to the next point. Each call must pass the same body. */
struct text otlp_reader_slice(struct otlp_reader *reader, struct text body, size_t from,
                              size_t size);
void otlp_reader_decode(struct otlp_reader *reader, struct feed *feed);

/* Whether the slice has a point from before that time. */
bool otlp_reader_has_dated(const struct otlp_reader *reader, double unix_seconds);

/* The same for a whole body. One that would take long to search is taken to have such a point. */
bool otlp_body_has_dated(const struct otlp_form *form, struct text body, double unix_seconds);

/* How many records end after byte `from`. */
uint64_t otlp_body_count(const struct otlp_form *form, struct text body, size_t from);

void otlp_reader_free(struct otlp_reader *reader);

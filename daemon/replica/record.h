/* A record is what one series had in one bucket, as the archive keeps it: the moments in their
 * compact form, the size of the sketch as a varint, and the sketch. */
#pragma once

#include "daemon/base/varint.h"
#include "daemon/series/grid.h"
#include "daemon/stats/compact.h"
#include "daemon/stats/sketch.h"

struct record {
    struct time_span span; /* the bucket's; it is not among the bytes */
    struct moments moments;
    struct text sketch;
};

struct bytes {
    char *at;
    size_t count, capacity;
};

static inline void bytes_add_varint(struct bytes *out, uint64_t value)
{
    vec_reserve(out, out->count + VARINT_MAX_BYTES);
    out->count = (size_t)(varint_write(out->at + out->count, value) - out->at);
}

static inline void record_write(const struct record *record, struct bytes *out)
{
    vec_reserve(out, out->count + COMPACT_MAX_BYTES);
    char *end = compact_write(&record->moments, record->span.from_ms * 1000, out->at + out->count);
    out->count = (size_t)(end - out->at);
    bytes_add_varint(out, record->sketch.size);
    vec_append(out, record->sketch.data, record->sketch.size);
}

/* Moves `*in` past the record. The sketch stays there. */
static inline void record_read(const char **in, struct time_span span, struct record *record)
{
    record->span = span;
    *in = compact_read(*in, span.from_ms * 1000, &record->moments);
    record->sketch.size = varint_read(in);
    record->sketch.data = *in;
    *in += record->sketch.size;
}

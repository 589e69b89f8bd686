/* Decodes a frame. protobuf-c copies every column, which costs as much as folding it, so the usual
 * batch is read here instead, with its columns left in the frame. They are then not aligned. */
#pragma once

#include "daemon/base/arena.h"
#include "proto/error.h"
#include "proto/text.h"

/* NULL if it is malformed. It lives in `arena`, and may point into `frame`. */
const Welford__Request *request_unpack(struct arena *arena, struct text frame);

/* Item `i` of a column that may not be aligned. */
#define COLUMN_READER(name, type)                                                                  \
    static inline type name(const void *column, size_t i)                                          \
    {                                                                                              \
        type item;                                                                                 \
        memcpy(&item, (const char *)column + i * sizeof item, sizeof item);                        \
        return item;                                                                               \
    }

COLUMN_READER(f64_at, double)
COLUMN_READER(f32_at, float)
COLUMN_READER(id_at, uint32_t)

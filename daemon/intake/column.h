/* Reads item `i` of a column of numbers that may not be aligned, as in a frame from the network. */
#pragma once

#include <stdint.h>
#include <string.h>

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

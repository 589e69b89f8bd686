/* The few protobuf encodings that the library writes itself, so that samples are copied once,
 * straight into their frame. Lengths are varints padded to a fixed size, which protobuf allows, so
 * they can be filled in afterwards. Each function returns the end of what it wrote. */
#pragma once

#include <endian.h>
#include <string.h>

#include "proto/frame.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "samples are copied as they are");

/* Field numbers, from welford.proto. */
enum {
    REQUEST_DEFINE = 2,
    REQUEST_BATCH = 3,
    DEFINE_SERIES = 1,
    BATCH_NUMBER = 1,
    BATCH_RUNS = 2,
    BATCH_IDS = 3,
    BATCH_VALUES = 4,
    BATCH_SUMMARIES = 5,
    BATCH_TABLES = 6,
    BATCH_COLUMN_IDS = 7,
    TABLE_IDS = 1,
    TABLE_F64 = 2,
    TABLE_F32 = 3,
    RUN_ID = 1,
    RUN_F64 = 2,
    RUN_F32 = 3,
    RUN_WEIGHT = 4
};

#define WIRE_SHORT_BYTES ((size_t)4) /* a tag and 21 bits: any id, and any length used here */
#define WIRE_LONG_BYTES ((size_t)10) /* a tag and 63 bits */
#define WIRE_DOUBLE_BYTES ((size_t)9)
#define WIRE_REQUEST_BYTES (FRAME_HEADER_BYTES + WIRE_SHORT_BYTES)

static inline uint8_t *wire_varint(uint8_t *at, int field, ProtobufCWireType type, uint64_t value,
                                   size_t size)
{
    *at++ = (uint8_t)(field << 3 | (int)type);
    for (size_t left = size - 1; left > 0; left--, value >>= 7)
        *at++ = (uint8_t)((value & 0x7f) | (left > 1 ? 0x80 : 0));
    return at;
}

static inline uint8_t *wire_length(uint8_t *at, int field, size_t length)
{
    return wire_varint(at, field, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, length, WIRE_SHORT_BYTES);
}

static inline uint8_t *wire_double(uint8_t *at, int field, double value)
{
    *at = (uint8_t)(field << 3 | PROTOBUF_C_WIRE_TYPE_64BIT);
    return mempcpy(at + 1, &value, sizeof value);
}

/* The start of a frame of `size` bytes in all, whose Request holds `field`. */
static inline uint8_t *wire_request(uint8_t *frame, int field, size_t size)
{
    uint32_t length = htobe32((uint32_t)(size - FRAME_HEADER_BYTES));
    return wire_length(mempcpy(frame, &length, sizeof length), field, size - WIRE_REQUEST_BYTES);
}

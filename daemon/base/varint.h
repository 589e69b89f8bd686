/* Whole numbers in groups of seven bits, the lowest first, as protobuf writes them. */
#pragma once

#include <stdint.h>

#define VARINT_MAX_BYTES 10

static inline char *varint_write(char *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (char)(value | 0x80);
    *out++ = (char)value;
    return out;
}

/* Moves `*in` past the number. It trusts the bytes, so check their checksum first. */
static inline uint64_t varint_read(const char **in)
{
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
        uint8_t byte = (uint8_t) * (*in)++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
}

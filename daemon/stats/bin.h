/* Which bin of an exponential histogram a value falls in. Pure, and the same on every machine.
 *
 * The finest bins cut each power of two in 1,024, and include the edge further from 0. A bin's
 * number is 1,024 times a biased exponent plus its place there, with the value's sign, so numbers
 * rise with values. Bin 0 has the zeros. */
#pragma once

#include <stdint.h>
#include <string.h>

#define BIN_SCALE 10
#define BIN_BITS 22 /* of a bin's number, with its sign */

/* How often neighbouring bins were joined, on each side of 0: a bin's magnitude is that of its
 * finest bins, shifted right by this. OpenTelemetry's scale is BIN_SCALE less the shift. */
struct shifts {
    uint8_t negative, positive;
};

/* 1,024 log2(1 + x) for floats from 0 to 1, or vectors of them. A table would need a slow gather.
 * This is exact at both ends, and puts no other edge further out than BIN_EDGE_ERROR. Its terms are
 * grouped so that few wait for each other. */
#define BIN_PLACE(x)                                                                               \
    ((x)*1024.0f +                                                                                 \
     ((x) - (x) * (x)) * ((453.166022f - (x)*282.214709f) +                                        \
                          (x) * (x) * ((186.315615f - (x)*98.2593554f) + (x) * (x)*26.461615f)))
#define BIN_EDGE_ERROR 3e-6

/* A bin follows from the upper half of a double: its sign, its exponent, and these bits. */
#define BIN_FRACTION_BITS 20
#define BIN_FRACTION_MASK ((1 << BIN_FRACTION_BITS) - 1)
#define BIN_EXPONENT_MASK 0x7ff

/* Values are first multiplied by this, so that the smallest have an exponent too. */
#define BIN_LIFT 0x1p64
#define BIN_EXPONENT_BIAS (1023 + 64)

static inline int32_t bin_coarsen(int32_t bin, struct shifts shifts)
{
    return bin < 0 ? -(-bin >> shifts.negative) : bin >> shifts.positive;
}

/* The finest bin of a valid value. Taking 1 off its bits puts an edge in the bin below it, and
 * gives 0 the highest exponent. */
static inline int32_t bin_of(double value)
{
    value *= BIN_LIFT;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int32_t upper = (int32_t)((bits - 1) >> 32);
    int32_t exponent = upper >> BIN_FRACTION_BITS & BIN_EXPONENT_MASK;
    if (exponent == BIN_EXPONENT_MASK)
        return 0;
    float x = (float)(upper & BIN_FRACTION_MASK) * (1.0f / (1 << BIN_FRACTION_BITS));
    int32_t magnitude = (exponent << BIN_SCALE) + (int32_t)BIN_PLACE(x);
    return upper < 0 ? -magnitude : magnitude;
}

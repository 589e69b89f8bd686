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

/* Up to this shift, bins have the edges of OpenTelemetry's buckets, and bin 0 has only zeros. */
#define BIN_MAX_SHIFT 15

/* The bins that some values are in, or more. */
struct bin_range {
    int32_t least, most;
};

/* The upper half of a double has its exponent and these bits of its fraction. Read as one number,
 * they are a logarithm that is linear between the powers of two. */
#define BIN_FRACTION_BITS 20
#define BIN_FRACTION_MASK ((1 << BIN_FRACTION_BITS) - 1)
#define BIN_FINER_BITS (BIN_FRACTION_BITS - BIN_SCALE)

/* What makes that a true logarithm: log2(1 + x) - x, with both in units of 2^-20, for floats or
 * vectors of them. A table would need a slow gather. This is exact at both ends, and puts no other
 * edge further out than BIN_EDGE_ERROR. Its terms are grouped so that few wait for each other. */
#define BIN_CORRECTION(x)                                                                          \
    (((x) - (x) * (x)*0x1p-20f) *                                                                  \
     ((0.442544943f - (x) * (0.275600302f * 0x1p-20f)) +                                           \
      (x) * (x) *                                                                                  \
          ((0.181948843f * 0x1p-40f - (x) * (0.0959564018f * 0x1p-60f)) +                          \
           (x) * (x) * (0.0258414209f * 0x1p-80f))))
#define BIN_EDGE_ERROR 4e-6

/* Values are first multiplied by this, so that the smallest have an exponent too. This power also
 * gives all from 2^-32 to 2^32 the same high bits, which makes them the quickest to count. */
#define BIN_LIFT 0x1p97
#define BIN_LIFT_BITS 97
#define BIN_EXPONENT_BIAS (1023 + BIN_LIFT_BITS)
_Static_assert((BIN_EXPONENT_BIAS << BIN_SCALE) % (1 << BIN_MAX_SHIFT) == 0, "1 is always an edge");
#define BIN_ZERO_MAGNITUDE (INT32_MAX >> BIN_FINER_BITS)

static inline int32_t bin_coarsen(int32_t bin, struct shifts shifts)
{
    return bin < 0 ? -(-bin >> shifts.negative) : bin >> shifts.positive;
}

/* The finest bin of a valid value. Taking 1 off its bits puts an edge in the bin below it, and
 * gives 0 the highest magnitude. */
static inline int32_t bin_of(double value)
{
    value *= BIN_LIFT;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int32_t upper = (int32_t)((bits - 1) >> 32);
    float fraction = (float)(upper & BIN_FRACTION_MASK);
    int32_t magnitude = ((upper & INT32_MAX) + (int32_t)BIN_CORRECTION(fraction)) >> BIN_FINER_BITS;
    if (magnitude == BIN_ZERO_MAGNITUDE)
        return 0;
    return upper < 0 ? -magnitude : magnitude;
}

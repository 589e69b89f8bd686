/* A record is a few whole numbers. Some are estimates, such as a value in tenths, from which the
 * reader makes a guess at each field. The others say how far the field's bits are from that guess.
 * So any bits come back whatever the estimates are, and good estimates only make the record short.
 *
 * No guess adds to a product, so fused multiply-adds cannot change it. docs/store-format.md
 * describes the bytes. */
#include "daemon/stats/compact.h"

#include <string.h>

#include "daemon/base/varint.h"

/* The numbers in their order. A mask comes before them, with a bit for each one from COUNT on, and
 * those that are 0 are left out. The rare ones are last, which keeps the mask short. */
enum number {
    SCALE,
    TIME,
    LAST,

    COUNT,
    LAST_ERROR,
    MIN,
    MAX,
    SUM,
    M2,
    M2_ERROR,

    SUM_ERROR,
    SUM_LOW,
    MEAN_ERROR,
    MEAN_LOW,
    M2_LOW,
    MIN_ERROR,
    MAX_ERROR,

    EXCESS,
    EXCESS_ERROR,
    COUNT_ERROR,
    COUNT_LOW,
    TIME_ERROR,
    NUMBERS,
};
_Static_assert(3 + NUMBERS * VARINT_MAX_BYTES <= COMPACT_MAX_BYTES, "the mask and every number");

#define MANTISSA_BITS 52
#define EXPONENT_BIAS 1023
#define EXPONENT_MASK 0x7ff

static uint64_t bits_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static double double_of(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static int exponent_of(double value)
{
    return (int)(bits_of(value) >> MANTISSA_BITS & EXPONENT_MASK);
}

/* Signed numbers are held as unsigned ones, so that their sums wrap. Zigzag makes those near 0
 * small. */
static uint64_t zigzag(uint64_t number)
{
    return number << 1 ^ -(number >> 63);
}

static uint64_t unzigzag(uint64_t number)
{
    return number >> 1 ^ -(number & 1);
}

static double as_double(uint64_t number)
{
    return (double)(int64_t)number;
}

/* The whole number nearest to `value`, or `otherwise` if there is none in range. */
static uint64_t nearest(double value, uint64_t otherwise)
{
    if (!(fabs(value) < 0x1p61))
        return otherwise;
    int64_t halves = (int64_t)(value * 2);
    return (uint64_t)(halves - halves / 2);
}

/* ---- Errors and low halves ---- */

/* CPUs differ in the bits of a NaN that they compute, so such a guess counts as 0. */
static uint64_t guessed_bits(double guess)
{
    return isnan(guess) ? 0 : bits_of(guess);
}

static uint64_t error_of(double value, double guess)
{
    return zigzag(bits_of(value) - guessed_bits(guess));
}

static double corrected(double guess, uint64_t error)
{
    return double_of(guessed_bits(guess) + unzigzag(error));
}

static uint64_t reverse_mantissa(uint64_t bits)
{
    bits = __builtin_bswap64(bits << (64 - MANTISSA_BITS));
    bits = (bits & 0x0f0f0f0f0f0f0f0f) << 4 | (bits >> 4 & 0x0f0f0f0f0f0f0f0f);
    bits = (bits & 0x3333333333333333) << 2 | (bits >> 2 & 0x3333333333333333);
    return (bits & 0x5555555555555555) << 1 | (bits >> 1 & 0x5555555555555555);
}

/* Turns a low half's exponent into its depth below the high half, and also back. The depth is 1 for
 * half a unit in the last place, the most that a low half should be. 0 stays 0. */
static uint64_t flip_exponent(uint64_t exponent, double hi)
{
    uint64_t half_unit = (uint64_t)(exponent_of(hi) + 2 * EXPONENT_MASK - (MANTISSA_BITS + 1));
    return exponent ? 1 + (half_unit - exponent) % EXPONENT_MASK : 0;
}

/* A low half is what a few additions rounded off, so its depth is small and its mantissa ends in
 * zeros. This moves the bits that are seldom set to the top. */
static uint64_t low_number(struct two_double value)
{
    uint64_t bits = bits_of(value.lo);
    if (bits == 0)
        return 0;
    uint64_t depth = flip_exponent((uint64_t)exponent_of(value.lo), value.hi);
    return depth >> 4 << 57 | reverse_mantissa(bits) << 5 | bits >> 63 << 4 | (depth & 15);
}

static inline struct two_double with_low(double hi, uint64_t number)
{
    if (number == 0)
        return (struct two_double){hi, 0};
    uint64_t exponent = flip_exponent(number >> 57 << 4 | (number & 15), hi);
    return (struct two_double){hi, double_of(number >> 4 << 63 | exponent << MANTISSA_BITS |
                                             reverse_mantissa(number >> 5))};
}

/* ---- Scales ---- */

/* Estimates count in steps, and the scale says how many steps make 1: a power of ten for the first
 * scales, and a power of two for the rest. */
#define DECIMAL_SCALES 10
#define MAX_DECIMAL_STEPS 0x1p48
#define MAX_DECIMAL_ERROR 8 /* arithmetic leaves values such as 51.846000000000004 */
#define MAX_BINARY_STEP_BITS 55
#define MAX_BINARY_POWER 400
#define FLOAT_MANTISSA_BITS 23

static double steps_of(uint64_t scale)
{
    static const double tens[DECIMAL_SCALES] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9};
    return scale < DECIMAL_SCALES
               ? tens[scale]
               : double_of((unzigzag(scale - DECIMAL_SCALES) + EXPONENT_BIAS) << MANTISSA_BITS);
}

/* The first decimal scale from `scale` on that fits the value, or DECIMAL_SCALES. */
static uint64_t decimal_scale(double value, uint64_t scale)
{
    for (; scale < DECIMAL_SCALES && fabs(value * steps_of(scale)) < MAX_DECIMAL_STEPS; scale++) {
        double steps = steps_of(scale);
        if (error_of(value, as_double(nearest(value * steps, 0)) / steps) <= MAX_DECIMAL_ERROR)
            return scale;
    }
    return DECIMAL_SCALES;
}

/* The scale whose step is the last place of the smallest value, as a float if all are floats. */
static uint64_t binary_scale(const double *values, size_t count)
{
    int least = EXPONENT_MASK, most = 0, places = FLOAT_MANTISSA_BITS;
    for (size_t i = 0; i < count; i++) {
        int exponent = exponent_of(values[i]);
        least = exponent < least ? exponent : least;
        most = exponent > most ? exponent : most;
        if (bits_of(values[i]) << (64 - MANTISSA_BITS + FLOAT_MANTISSA_BITS))
            places = MANTISSA_BITS;
    }
    int power = EXPONENT_BIAS - least + places, limit = EXPONENT_BIAS - most + MAX_BINARY_STEP_BITS;
    power = power < limit ? power : limit;
    return power < -MAX_BINARY_POWER || power > MAX_BINARY_POWER
               ? 0
               : DECIMAL_SCALES + zigzag((uint64_t)power);
}

static uint64_t choose_scale(const struct moments *moments)
{
    const double samples[] = {moments->last, moments->min, moments->max};
    double values[3];
    size_t count = 0;
    uint64_t scale = 0;
    for (size_t i = 0; i < 3; i++) {
        if (!isfinite(samples[i]) || samples[i] == 0 || (i > 0 && samples[i] == samples[0]))
            continue;
        values[count++] = samples[i];
        scale = decimal_scale(samples[i], scale);
    }
    return scale < DECIMAL_SCALES ? scale : binary_scale(values, count);
}

/* ---- Guesses ---- */

/* Each guess uses only fields that the reader has by then. An estimate of 0 gives the guess that is
 * right when all samples are equal. */

#define MAX_M2_ESTIMATE 0x1p49 /* a larger one takes more bytes than it saves */

static double guess_min(const uint64_t *numbers, double steps, const struct moments *known)
{
    return numbers[MIN] ? as_double(unzigzag(numbers[LAST]) - numbers[MIN]) / steps : known->last;
}

static double guess_max(const uint64_t *numbers, double steps, const struct moments *known)
{
    return numbers[MAX] ? as_double(unzigzag(numbers[LAST]) + numbers[MAX]) / steps : known->last;
}

/* The sum in steps, if every sample were `last`. */
static uint64_t level_sum(const uint64_t *numbers)
{
    return unzigzag(numbers[LAST]) * (numbers[COUNT] + 1);
}

static double guess_sum(const uint64_t *numbers, double steps, const struct moments *known)
{
    return numbers[SUM] ? as_double(level_sum(numbers) + unzigzag(numbers[SUM])) / steps
                        : known->last * known->count.hi;
}

/* For samples that are whole steps, M2 times this is whole. */
static double m2_factor(double steps, const struct moments *known)
{
    return steps * steps * known->count.hi;
}

static double guess_m2(const uint64_t *numbers, double steps, const struct moments *known)
{
    double range = known->max - known->min;
    return numbers[M2] ? as_double(numbers[M2]) / m2_factor(steps, known) : range * range;
}

/* ---- Records ---- */

static void estimate(const struct moments *moments, uint64_t base_us, uint64_t *numbers)
{
    numbers[SCALE] = choose_scale(moments);
    double steps = steps_of(numbers[SCALE]), m2 = moments->m2.hi * m2_factor(steps, moments);
    uint64_t last = nearest(moments->last * steps, 0);
    numbers[TIME] = zigzag(nearest(moments->last_us, base_us) - base_us);
    numbers[LAST] = zigzag(last);
    numbers[COUNT] = moments->count.hi > 1 ? nearest(moments->count.hi, 1) - 1 : 0;
    numbers[MIN] = last - nearest(moments->min * steps, last);
    numbers[MAX] = nearest(moments->max * steps, last) - last;
    uint64_t level = level_sum(numbers);
    numbers[SUM] = zigzag(nearest(moments->sum.hi * steps, level) - level);
    numbers[M2] = m2 < MAX_M2_ESTIMATE ? nearest(m2, 0) : 0;
    numbers[EXCESS] = nearest(moments->weight_excess, 0);
}

static void find_errors(const struct moments *moments, uint64_t base_us, uint64_t *numbers)
{
    double steps = steps_of(numbers[SCALE]);
    numbers[TIME_ERROR] = error_of(moments->last_us, as_double(base_us + unzigzag(numbers[TIME])));
    numbers[LAST_ERROR] = error_of(moments->last, as_double(unzigzag(numbers[LAST])) / steps);
    numbers[COUNT_ERROR] = error_of(moments->count.hi, as_double(numbers[COUNT] + 1));
    numbers[EXCESS_ERROR] = error_of(moments->weight_excess, as_double(numbers[EXCESS]));
    numbers[MIN_ERROR] = error_of(moments->min, guess_min(numbers, steps, moments));
    numbers[MAX_ERROR] = error_of(moments->max, guess_max(numbers, steps, moments));
    numbers[SUM_ERROR] = error_of(moments->sum.hi, guess_sum(numbers, steps, moments));
    numbers[MEAN_ERROR] = error_of(moments->mean.hi, moments->sum.hi / moments->count.hi);
    numbers[M2_ERROR] = error_of(moments->m2.hi, guess_m2(numbers, steps, moments));
    numbers[COUNT_LOW] = low_number(moments->count);
    numbers[SUM_LOW] = low_number(moments->sum);
    numbers[MEAN_LOW] = low_number(moments->mean);
    numbers[M2_LOW] = low_number(moments->m2);
}

char *compact_write(const struct moments *moments, int64_t base_us, char *out)
{
    uint64_t numbers[NUMBERS], mask = 0;
    estimate(moments, (uint64_t)base_us, numbers);
    find_errors(moments, (uint64_t)base_us, numbers);
#pragma GCC unroll 32
    for (unsigned i = COUNT; i < NUMBERS; i++)
        mask |= (uint64_t)(numbers[i] != 0) << (i - COUNT);
    out = varint_write(out, mask);
    for (unsigned i = 0; i < COUNT; i++)
        out = varint_write(out, numbers[i]);
    for (; mask; mask &= mask - 1)
        out = varint_write(out, numbers[COUNT + __builtin_ctzll(mask)]);
    return out;
}

const char *compact_read(const char *in, int64_t base_us, struct moments *moments)
{
    uint64_t numbers[NUMBERS], mask = varint_read(&in);
    for (unsigned i = 0; i < COUNT; i++)
        numbers[i] = varint_read(&in);
    double steps = steps_of(numbers[SCALE]), last = as_double(unzigzag(numbers[LAST])) / steps;
    double last_us = as_double((uint64_t)base_us + unzigzag(numbers[TIME]));
    /* This is what the guesses come to for one sample, the most common record. */
    if (mask == 0) {
        *moments =
            (struct moments){{1, 0}, {last, 0}, {0, 0}, {last, 0}, last, last, last, last_us, 0};
        return in;
    }
#pragma GCC unroll 32
    for (unsigned i = COUNT; i < NUMBERS; i++)
        numbers[i] = mask >> (i - COUNT) & 1 ? varint_read(&in) : 0;
    moments->last_us = corrected(last_us, numbers[TIME_ERROR]);
    moments->last = corrected(last, numbers[LAST_ERROR]);
    moments->count = with_low(corrected(as_double(numbers[COUNT] + 1), numbers[COUNT_ERROR]),
                              numbers[COUNT_LOW]);
    moments->weight_excess = corrected(as_double(numbers[EXCESS]), numbers[EXCESS_ERROR]);
    moments->min = corrected(guess_min(numbers, steps, moments), numbers[MIN_ERROR]);
    moments->max = corrected(guess_max(numbers, steps, moments), numbers[MAX_ERROR]);
    moments->sum = with_low(corrected(guess_sum(numbers, steps, moments), numbers[SUM_ERROR]),
                            numbers[SUM_LOW]);
    moments->mean = with_low(corrected(moments->sum.hi / moments->count.hi, numbers[MEAN_ERROR]),
                             numbers[MEAN_LOW]);
    moments->m2 =
        with_low(corrected(guess_m2(numbers, steps, moments), numbers[M2_ERROR]), numbers[M2_LOW]);
    return in;
}

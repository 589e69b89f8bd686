#include "daemon/otlp/parser/buckets.h"

#include <inttypes.h>

#include "proto/sample.h"

#define LEAST_EXPONENT (-1075) /* the smallest double is on the upper edge of this power of two */
#define MOST_EXPONENT 333      /* VALUE_MAX is below this one */
#define MOST_SCALE 52          /* finer buckets would lie between neighbouring doubles */
#define LEAST_SCALE (-11)      /* two buckets then hold all doubles */

/* Prometheus' default of 2^-128 is below this, and means that zeros are zeros. */
#define NEGLIGIBLE_THRESHOLD 1e-38

static size_t length_of(const Otlp__Buckets *side)
{
    return side ? side->n_bucket_counts : 0;
}

static double total_of(const Otlp__Buckets *side)
{
    double total = 0;
    for (size_t i = 0; i < length_of(side); i++)
        total += (double)side->bucket_counts[i];
    return total;
}

static bool check_range(const Otlp__Buckets *side, int scale, struct error *error)
{
    double width = ldexp(1, -scale); /* in powers of two */
    for (size_t i = 0; i < length_of(side); i++) {
        double lower = (side->offset + (double)i) * width;
        if (side->bucket_counts[i] > 0 &&
            (lower >= MOST_EXPONENT || lower + width <= LEAST_EXPONENT))
            return error_set(error, lower > 0 ? REASON(VALUE_TOO_LARGE) : REASON(BAD_SUMMARY),
                             "a bucket has values near 2^%.0f, which no sample may have", lower);
    }
    return true;
}

/* Buckets may be left out altogether, as in a histogram with explicit bounds. */
static bool has_buckets(const Otlp__ExponentialPoint *point)
{
    return point->zero_count > 0 || length_of(point->negative) + length_of(point->positive) > 0;
}

bool otlp_buckets_check(const Otlp__ExponentialPoint *point, struct error *error)
{
    double total = total_of(point->negative) + total_of(point->positive);
    if (has_buckets(point) && total + (double)point->zero_count != (double)point->count)
        return error_set(error, REASON(BAD_SUMMARY),
                         "its count is %" PRIu64 ", but its buckets hold %.0f", point->count,
                         total + (double)point->zero_count);
    if (total > 0 && (point->scale < LEAST_SCALE || point->scale > MOST_SCALE))
        return error_set(error, REASON(BAD_SUMMARY), "its scale is %d, and must be from %d to %d",
                         point->scale, LEAST_SCALE, MOST_SCALE);
    return total == 0 || (check_range(point->negative, point->scale, error) &&
                          check_range(point->positive, point->scale, error));
}

/* The magnitude of the bin that holds a bucket. The bins must be at least as wide as it. */
static int32_t magnitude_of(const Otlp__Buckets *side, size_t place, int scale, unsigned shift)
{
    int64_t index = (int64_t)side->offset + (int64_t)place;
    unsigned finer = (unsigned)(scale - BIN_SCALE) + shift;
    return (int32_t)(index >> finer) + (BIN_EXPONENT_BIAS << BIN_SCALE >> shift);
}

static size_t count_bins(const Otlp__Buckets *side, int scale, unsigned shift)
{
    size_t count = 0;
    int32_t last = 0;
    for (size_t i = 0; i < length_of(side); i++) {
        int32_t magnitude = side->bucket_counts[i] ? magnitude_of(side, i, scale, shift) : last;
        count += magnitude != last;
        last = magnitude;
    }
    return count;
}

/* The finest bins that the side's buckets allow, and of which not too many are in use. A side with
 * no values keeps the finest, since merging would make a series' other samples as coarse. */
static uint8_t shift_of(const Otlp__Buckets *side, int scale)
{
    _Static_assert(MOST_EXPONENT - LEAST_EXPONENT <= HISTOGRAM_SIDE_BINS, "scale 0 always fits");
    if (total_of(side) == 0)
        return 0;
    uint8_t shift = scale < BIN_SCALE ? (uint8_t)(BIN_SCALE - scale) : 0;
    while (count_bins(side, scale, shift) > HISTOGRAM_SIDE_BINS)
        shift++;
    return shift;
}

static void add_bin(struct histogram *bins, int32_t bin, uint64_t weight)
{
    if (bins->count == 0 || bins->bins[bins->count - 1] != bin) {
        bins->bins[bins->count] = bin;
        bins->weights[bins->count++] = 0;
    }
    bins->weights[bins->count - 1] += (double)weight;
}

const char *otlp_buckets_read(const Otlp__ExponentialPoint *point, struct histogram *bins)
{
    const Otlp__Buckets *negative = point->negative, *positive = point->positive;
    int scale = point->scale;
    if (point->count > 0 && !has_buckets(point))
        return "it has no buckets";
    if (point->zero_count > 0 && !(point->zero_threshold <= NEGLIGIBLE_THRESHOLD))
        return "some of its values are known only to be below its zero_threshold";
    if (point->count > point->zero_count && scale < BIN_SCALE - BIN_MAX_SHIFT)
        return "each of its buckets spans more than a factor of 2^32: give it more buckets";
    bins->shifts = (struct shifts){shift_of(negative, scale), shift_of(positive, scale)};
    bins->count = 0;
    for (size_t i = length_of(negative); i-- > 0;)
        if (negative->bucket_counts[i] > 0)
            add_bin(bins, -magnitude_of(negative, i, scale, bins->shifts.negative),
                    negative->bucket_counts[i]);
    if (point->zero_count > 0)
        add_bin(bins, 0, point->zero_count);
    for (size_t i = 0; i < length_of(positive); i++)
        if (positive->bucket_counts[i] > 0)
            add_bin(bins, magnitude_of(positive, i, scale, bins->shifts.positive),
                    positive->bucket_counts[i]);
    return NULL;
}

/* bin_of and bin_coarsen for two vectors of values at once, written once for every instruction
 * set. It is part of fold_body.h. The operations are the scalar ones, none of them fused, so the
 * bins are the same. Pure. */
#pragma once

typedef uint64_t whole_vector __attribute__((vector_size(sizeof(vector))));
typedef uint32_t log_vector __attribute__((vector_size(sizeof(vector))));
typedef int32_t bin_vector __attribute__((vector_size(sizeof(vector))));
typedef float float_vector __attribute__((vector_size(sizeof(vector))));

#define BIN_LANES (2 * (size_t)WIDTH)

/* Compilers turn each of these two loops into one instruction. */
INLINE bin_vector bin_vector_min(bin_vector a, bin_vector b)
{
    for (size_t lane = 0; lane < BIN_LANES; lane++)
        a[lane] = a[lane] < b[lane] ? a[lane] : b[lane];
    return a;
}

INLINE bin_vector bin_vector_max(bin_vector a, bin_vector b)
{
    for (size_t lane = 0; lane < BIN_LANES; lane++)
        a[lane] = a[lane] > b[lane] ? a[lane] : b[lane];
    return a;
}

/* Takes the bits of two vectors of lifted values, less 1. Returns each one's sign, and below it the
 * logarithm. The lanes of the two alternate in the result, which takes no shuffle. */
INLINE log_vector logs_of(whole_vector first, whole_vector second)
{
    bin_vector upper = (bin_vector)(first >> 32 | (second & (UINT64_MAX << 32)));
    float_vector fraction = __builtin_convertvector(upper & BIN_FRACTION_MASK, float_vector);
    return (log_vector)(upper + __builtin_convertvector(BIN_CORRECTION(fraction), bin_vector));
}

INLINE void bins_find_any(struct input input, size_t count, struct shifts shifts, int32_t *bins)
{
    for (size_t i = 0; i < count; i += BIN_LANES) {
        bin_vector logs =
            (bin_vector)logs_of((whole_vector)(input_vector(input, i) * BIN_LIFT) - 1,
                                (whole_vector)(input_vector(input, i + WIDTH) * BIN_LIFT) - 1);
        bin_vector is_negative = logs >> 31;
        bin_vector magnitude = (logs & INT32_MAX) >> BIN_FINER_BITS;
        magnitude &= (magnitude - BIN_ZERO_MAGNITUDE) >> 31;
        bin_vector found = (magnitude >> shifts.positive & ~is_negative) -
                           (magnitude >> shifts.negative & is_negative);
        memcpy(bins + i, &found, sizeof found);
    }
}

/* Takes every value to be a normal number above 0, which saves a third of the work: an addition
 * then lifts it. Any other gets a bin that range_is_positive refuses. */
INLINE struct bin_range bins_find_positive(struct input input, size_t count, unsigned shift,
                                           int32_t *bins)
{
    const uint64_t lift = ((uint64_t)BIN_LIFT_BITS << (32 + BIN_FRACTION_BITS)) - 1;
    bin_vector most = {0}, least = most + INT32_MAX;
    for (size_t i = 0; i < count; i += BIN_LANES) {
        log_vector logs = logs_of((whole_vector)input_vector(input, i) + lift,
                                  (whole_vector)input_vector(input, i + WIDTH) + lift);
        bin_vector found = (bin_vector)(logs >> (BIN_FINER_BITS + shift));
        memcpy(bins + i, &found, sizeof found);
        least = bin_vector_min(least, found);
        most = bin_vector_max(most, found);
    }
    struct bin_range range = {INT32_MAX, 0};
    for (size_t lane = 0; lane < BIN_LANES; lane++) {
        range.least = least[lane] < range.least ? least[lane] : range.least;
        range.most = most[lane] > range.most ? most[lane] : range.most;
    }
    return range;
}

INLINE bool range_is_positive(struct bin_range range, unsigned shift)
{
    return range.least > (((BIN_LIFT_BITS + 1) << BIN_SCALE) - 1) >> shift &&
           range.most < BIN_ZERO_MAGNITUDE >> shift;
}

INLINE struct bin_range bins_find(struct input input, size_t count, struct shifts shifts,
                                  int32_t *bins)
{
    size_t whole = count - count % BIN_LANES;
    struct bin_range range = {0};
    if (whole > 0 && input_value(input, 0) > 0 && input_value(input, 1) > 0)
        range = bins_find_positive(input, whole, shifts.positive, bins);
    if (!range_is_positive(range, shifts.positive)) {
        bins_find_any(input, whole, shifts, bins);
        range = (struct bin_range){INT32_MIN, INT32_MAX};
    }
    for (size_t i = whole; i < count; i++) {
        bins[i] = bin_coarsen(bin_of(input_value(input, i)), shifts);
        range.least = bins[i] < range.least ? bins[i] : range.least;
        range.most = bins[i] > range.most ? bins[i] : range.most;
    }
    return range;
}

static struct bin_range bins_find_f64(const double *values, size_t count, struct shifts shifts,
                                      int32_t *bins)
{
    return bins_find((struct input){(const char *)values, sizeof *values}, count, shifts, bins);
}

static struct bin_range bins_find_f32(const float *values, size_t count, struct shifts shifts,
                                      int32_t *bins)
{
    return bins_find((struct input){(const char *)values, sizeof *values}, count, shifts, bins);
}

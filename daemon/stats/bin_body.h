/* bin_of and bin_coarsen for two vectors of values at once, written once for every instruction
 * set. It is part of fold_body.h. The operations are the scalar ones, none of them fused, so the
 * bins are the same. Pure. */
#pragma once

typedef uint64_t whole_vector __attribute__((vector_size(sizeof(vector))));
typedef int32_t bin_vector __attribute__((vector_size(sizeof(vector))));
typedef float float_vector __attribute__((vector_size(sizeof(vector))));

/* The lanes of `a` and `b` alternate in the result, which takes no shuffle. */
INLINE bin_vector bins_of(vector a, vector b, struct shifts shifts)
{
    whole_vector first = (whole_vector)(a * BIN_LIFT) - 1,
                 second = (whole_vector)(b * BIN_LIFT) - 1;
    bin_vector upper = (bin_vector)(first >> 32 | (second & UINT64_MAX << 32));
    bin_vector exponent = upper >> BIN_FRACTION_BITS & BIN_EXPONENT_MASK;
    float_vector x = __builtin_convertvector(upper & BIN_FRACTION_MASK, float_vector) *
                     (1.0f / (1 << BIN_FRACTION_BITS));
    bin_vector magnitude =
        (exponent << BIN_SCALE) + __builtin_convertvector(BIN_PLACE(x), bin_vector);
    /* A zero has the highest exponent. Shifts make the masks, since AVX-512F cannot compare into a
     * vector. */
    magnitude &= (exponent - BIN_EXPONENT_MASK) >> 31;
    bin_vector is_negative = upper >> 31;
    return (magnitude >> shifts.positive & ~is_negative) -
           (magnitude >> shifts.negative & is_negative);
}

INLINE void bins_find(struct input input, size_t count, struct shifts shifts, int32_t *bins)
{
    size_t i = 0;
    for (; i + 2 * (size_t)WIDTH <= count; i += 2 * (size_t)WIDTH) {
        bin_vector found = bins_of(input_vector(input, i), input_vector(input, i + WIDTH), shifts);
        memcpy(bins + i, &found, sizeof found);
    }
    for (; i < count; i++)
        bins[i] = bin_coarsen(bin_of(input_value(input, i)), shifts);
}

static void bins_find_f64(const double *values, size_t count, struct shifts shifts, int32_t *bins)
{
    bins_find((struct input){(const char *)values, sizeof *values}, count, shifts, bins);
}

static void bins_find_f32(const float *values, size_t count, struct shifts shifts, int32_t *bins)
{
    bins_find((struct input){(const char *)values, sizeof *values}, count, shifts, bins);
}

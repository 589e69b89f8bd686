/* The SIMD fold, written once for every instruction set. The file that includes it first defines
 * the type `vector`, of doubles, and vector_fma, vector_min, vector_max and vector_widen; it then
 * passes its name to FOLD_OF_BODY. Pure.
 *
 * Each lane runs Welford's update on x - pivot, where the pivot is the lane's first sample. All
 * lanes have the same count, so a step needs no division. A block ends after FOLD_MAX_STEPS steps
 * and is combined into the two-double state. */
#pragma once

#include <string.h>

#include "daemon/stats/fold.h"
#include "daemon/stats/scalar.h"
#include "proto/sample.h"

/* A step waits for the one before, so several vectors advance at once to fill the pipelines. The
 * column form has twice as much state for each vector, so only two fit in the registers. */
enum {
    WIDTH = sizeof(vector) / sizeof(double),
    SERIES_VECTORS = 4,
    SERIES_LANES = SERIES_VECTORS * WIDTH,
    COLUMN_VECTORS = 2,
    COLUMN_LANES = COLUMN_VECTORS * WIDTH,
};

/* Inlining makes the size of a value a constant, and unrolling keeps the lanes in registers. */
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

#define RECIPROCALS_4(n) 1.0 / ((n) + 1), 1.0 / ((n) + 2), 1.0 / ((n) + 3), 1.0 / ((n) + 4)
#define RECIPROCALS_16(n)                                                                          \
    RECIPROCALS_4(n), RECIPROCALS_4((n) + 4), RECIPROCALS_4((n) + 8), RECIPROCALS_4((n) + 12)
#define RECIPROCALS_64(n)                                                                          \
    RECIPROCALS_16(n), RECIPROCALS_16((n) + 16), RECIPROCALS_16((n) + 32), RECIPROCALS_16((n) + 48)

/* 1 / count at each step, from step 0. */
static const double reciprocals[] = {RECIPROCALS_64(0), RECIPROCALS_64(64), RECIPROCALS_64(128),
                                     RECIPROCALS_64(192)};
_Static_assert(sizeof reciprocals == FOLD_MAX_STEPS * sizeof(double), "one for each step");

/* The samples to fold: floats or doubles, at any alignment. */
struct input {
    const char *bytes;
    size_t value_size;
};

struct lanes {
    vector pivot, mean, m2;
};

struct totals {
    vector sum, min, max;
};

INLINE size_t size_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

INLINE struct input input_from(struct input input, size_t index)
{
    return (struct input){input.bytes + index * input.value_size, input.value_size};
}

INLINE double input_value(struct input input, size_t index)
{
    float narrow;
    double wide;
    if (input.value_size == sizeof narrow) {
        memcpy(&narrow, input_from(input, index).bytes, sizeof narrow);
        return narrow;
    }
    memcpy(&wide, input_from(input, index).bytes, sizeof wide);
    return wide;
}

INLINE vector input_vector(struct input input, size_t index)
{
    if (input.value_size == sizeof(float))
        return vector_widen(input_from(input, index).bytes);
    vector values;
    memcpy(&values, input_from(input, index).bytes, sizeof values);
    return values;
}

INLINE vector vector_of(double value)
{
    return value - (vector){0};
}

INLINE double vector_sum(vector values)
{
    double sum = values[0];
    UNROLLED
    for (size_t lane = 1; lane < WIDTH; lane++)
        sum += values[lane];
    return sum;
}

INLINE void lanes_step(struct lanes *lanes, vector values, vector reciprocal)
{
    vector shifted = values - lanes->pivot, distance = shifted - lanes->mean;
    lanes->mean = vector_fma(distance, reciprocal, lanes->mean);
    lanes->m2 = vector_fma(distance, shifted - lanes->mean, lanes->m2);
}

/* A lane whose mask is 0 in place of 1 stays as it is. */
INLINE void lanes_step_masked(struct lanes *lanes, vector values, vector reciprocal, vector mask)
{
    vector shifted = values - lanes->pivot, distance = (shifted - lanes->mean) * mask;
    lanes->mean = vector_fma(distance, reciprocal, lanes->mean);
    lanes->m2 = vector_fma(distance, shifted - lanes->mean, lanes->m2);
}

INLINE struct totals totals_of(vector values)
{
    return (struct totals){values, values, values};
}

INLINE struct totals totals_add(struct totals a, struct totals b)
{
    return (struct totals){a.sum + b.sum, vector_min(a.min, b.min), vector_max(a.max, b.max)};
}

/* The series form: lanes are slices of one series. */

/* 1 for the last `tail` lanes of a step and 0 for the others, for the vector at `first_lane`. */
INLINE vector tail_mask(size_t tail, size_t first_lane)
{
    static const double lane_numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    _Static_assert(sizeof lane_numbers >= sizeof(vector), "one for each lane");
    vector lanes;
    memcpy(&lanes, lane_numbers, sizeof lanes);
    lanes += (double)((int)(first_lane + tail + 1) - SERIES_LANES);
    return vector_min(vector_max(lanes, vector_of(0)), vector_of(1));
}

/* Combines all the lanes at once by Chan's formula, and fills in the mean and M2 of `block`, whose
 * other fields are set. The lanes' means are taken around the block's rough mean, so that no
 * outlier among the pivots costs the others their digits. That rough mean is clamped to min and
 * max, so that it is exact for a constant series. */
INLINE void lanes_combine(const struct lanes *lanes, const vector *counts, struct moments *block)
{
    double reciprocal = 1 / block->count.hi, centre = block->sum.hi * reciprocal;
    centre = centre > block->min ? centre : block->min;
    centre = centre < block->max ? centre : block->max;

    vector means[SERIES_VECTORS], weighted = {0}, m2 = {0};
    UNROLLED
    for (size_t v = 0; v < SERIES_VECTORS; v++) {
        means[v] = (lanes[v].pivot - centre) + lanes[v].mean;
        weighted = vector_fma(means[v], counts[v], weighted);
    }
    double mean = vector_sum(weighted) * reciprocal;
    UNROLLED
    for (size_t v = 0; v < SERIES_VECTORS; v++) {
        vector distance = means[v] - mean;
        m2 += vector_fma(distance * counts[v], distance, lanes[v].m2);
    }
    block->mean = two_double_of_sum(centre, mean);
    block->m2 = (struct two_double){vector_sum(m2), 0};
}

/* Takes from SERIES_LANES to SERIES_LANES * FOLD_MAX_STEPS samples. */
INLINE bool series_fold_block(struct input input, size_t count, struct moments *into)
{
    size_t steps = count / SERIES_LANES, tail = count % SERIES_LANES;
    struct lanes lanes[SERIES_VECTORS];
    vector counts[SERIES_VECTORS];
    struct totals totals = {{0}, vector_of(INFINITY), vector_of(-INFINITY)};
    UNROLLED
    for (size_t v = 0; v < SERIES_VECTORS; v++) {
        lanes[v] = (struct lanes){.pivot = input_vector(input, v * WIDTH)};
        totals = totals_add(totals, totals_of(lanes[v].pivot));
        counts[v] = vector_of((double)steps);
    }

    for (size_t step = 1; step < steps; step++) {
        vector reciprocal = vector_of(reciprocals[step]);
        UNROLLED
        for (size_t v = 0; v < SERIES_VECTORS; v += 2) {
            vector a = input_vector(input, step * SERIES_LANES + v * WIDTH);
            vector b = input_vector(input, step * SERIES_LANES + (v + 1) * WIDTH);
            totals = totals_add(totals, totals_add(totals_of(a), totals_of(b)));
            lanes_step(&lanes[v], a, reciprocal);
            lanes_step(&lanes[v + 1], b, reciprocal);
        }
    }

    /* The last step ends with the block, so it reads nothing beyond it. The samples that it sees
     * again are masked, except for min and max, where they do no harm. */
    if (tail) {
        UNROLLED
        for (size_t v = 0; v < SERIES_VECTORS; v++) {
            vector values = input_vector(input, count - SERIES_LANES + v * WIDTH);
            vector mask = tail_mask(tail, v * WIDTH);
            lanes_step_masked(&lanes[v], values, vector_of(reciprocals[steps]), mask);
            totals = totals_add(totals, (struct totals){values * mask, values, values});
            counts[v] += mask;
        }
    }

    struct moments block = {
        .count = {(double)count, 0},
        .sum = {vector_sum(totals.sum), 0},
        .min = totals.min[0],
        .max = totals.max[0],
        .last = input_value(input, count - 1),
    };
    UNROLLED
    for (size_t lane = 1; lane < WIDTH; lane++) {
        block.min = totals.min[lane] < block.min ? totals.min[lane] : block.min;
        block.max = totals.max[lane] > block.max ? totals.max[lane] : block.max;
    }
    /* A NaN can slip past min and max, but not past the sum. */
    if (isnan(block.sum.hi) || !value_is_valid(block.min) || !value_is_valid(block.max))
        return false;
    lanes_combine(lanes, counts, &block);
    moments_combine(into, &block);
    return true;
}

/* Takes fewer samples than there are lanes, and at least one. */
INLINE bool series_fold_few(struct input input, size_t count, struct moments *into)
{
    struct scalar_fold fold;
    scalar_fold_start(&fold, input_value(input, 0), 0);
    for (size_t i = 1; i < count; i++)
        scalar_fold_step(&fold, input_value(input, i), 0);
    if (isnan(fold.sum) || !value_is_valid(fold.min) || !value_is_valid(fold.max))
        return false;
    scalar_fold_finish(&fold, 0, into);
    return true;
}

INLINE bool series_fold(struct input input, size_t count, struct moments *into)
{
    struct moments before = *into;
    for (size_t done = 0, take; done < count; done += take) {
        take = size_min(count - done, (size_t)SERIES_LANES * FOLD_MAX_STEPS);
        bool valid = take < SERIES_LANES ? series_fold_few(input_from(input, done), take, into)
                                         : series_fold_block(input_from(input, done), take, into);
        if (!valid) {
            *into = before;
            return false;
        }
    }
    return true;
}

static bool series_fold_f64(const double *values, size_t count, struct moments *into)
{
    return series_fold((struct input){(const char *)values, sizeof *values}, count, into);
}

static bool series_fold_f32(const float *values, size_t count, struct moments *into)
{
    return series_fold((struct input){(const char *)values, sizeof *values}, count, into);
}

/* The column form: each lane is a series of its own. */

INLINE bool values_are_valid(struct input input, size_t count)
{
    __typeof__((vector){0} < 0) valid_lanes = (vector){0} == 0;
    size_t i = 0;
    for (; i + WIDTH <= count; i += WIDTH) {
        vector values = input_vector(input, i);
        valid_lanes &= vector_max(values, -values) <= VALUE_MAX;
    }
    bool valid = true;
    UNROLLED
    for (size_t lane = 0; lane < WIDTH; lane++)
        valid &= valid_lanes[lane] != 0;
    for (; i < count; i++)
        valid &= value_is_valid(input_value(input, i));
    return valid;
}

/* Folds up to FOLD_MAX_STEPS rows of up to COLUMN_LANES columns, from column `first`. A vector that
 * would pass the end of the row ends with it instead, and its repeated columns are left out. */
INLINE void columns_fold_block(struct input input, size_t rows, size_t first, size_t columns,
                               size_t stride, struct moments *into)
{
    size_t starts[COLUMN_VECTORS];
    struct lanes lanes[COLUMN_VECTORS];
    struct totals totals[COLUMN_VECTORS];
    UNROLLED
    for (size_t v = 0; v < COLUMN_VECTORS; v++) {
        starts[v] = size_min(first + v * WIDTH, columns - WIDTH);
        lanes[v] = (struct lanes){.pivot = input_vector(input, starts[v])};
        totals[v] = totals_of(lanes[v].pivot);
    }
    for (size_t row = 1; row < rows; row++) {
        UNROLLED
        for (size_t v = 0; v < COLUMN_VECTORS; v++) {
            vector values = input_vector(input, row * stride + starts[v]);
            totals[v] = totals_add(totals[v], totals_of(values));
            lanes_step(&lanes[v], values, vector_of(reciprocals[row]));
        }
    }
    UNROLLED
    for (size_t v = 0; v < COLUMN_VECTORS; v++) {
        UNROLLED
        for (size_t lane = 0; lane < WIDTH; lane++) {
            size_t column = starts[v] + lane;
            if (column < first + v * WIDTH)
                continue;
            struct moments block = {
                .count = {(double)rows, 0},
                .mean = two_double_of_sum(lanes[v].pivot[lane], lanes[v].mean[lane]),
                .m2 = {lanes[v].m2[lane], 0},
                .sum = {totals[v].sum[lane], 0},
                .min = totals[v].min[lane],
                .max = totals[v].max[lane],
                .last = input_value(input, (rows - 1) * stride + column),
            };
            moments_combine(&into[column], &block);
        }
    }
}

/* Folds a table with too few columns to fill a vector: each column is copied out and goes through
 * the series form. */
INLINE void columns_fold_narrow(struct input input, size_t rows, size_t columns, size_t stride,
                                struct moments *into)
{
    double values[FOLD_MAX_STEPS];
    for (size_t column = 0; column < columns; column++) {
        for (size_t row = 0; row < rows; row++)
            values[row] = input_value(input, row * stride + column);
        series_fold_f64(values, rows, &into[column]);
    }
}

INLINE bool columns_fold(struct input input, size_t rows, size_t columns, size_t stride,
                         struct moments *into)
{
    /* Saving every column's state for an undo would need unbounded memory, so the values are
     * checked in a pass of their own. */
    if (stride == columns) {
        if (!values_are_valid(input, rows * columns))
            return false;
    } else {
        for (size_t row = 0; row < rows; row++)
            if (!values_are_valid(input_from(input, row * stride), columns))
                return false;
    }

    for (size_t row = 0; row < rows; row += FOLD_MAX_STEPS) {
        struct input block = input_from(input, row * stride);
        size_t take = size_min(rows - row, FOLD_MAX_STEPS);
        if (columns < WIDTH)
            columns_fold_narrow(block, take, columns, stride, into);
        else
            for (size_t first = 0; first < columns; first += COLUMN_LANES)
                columns_fold_block(block, take, first, columns, stride, into);
    }
    return true;
}

static bool columns_fold_f64(const double *values, size_t rows, size_t columns, size_t stride,
                             struct moments *into)
{
    struct input input = {(const char *)values, sizeof *values};
    return columns_fold(input, rows, columns, stride, into);
}

static bool columns_fold_f32(const float *values, size_t rows, size_t columns, size_t stride,
                             struct moments *into)
{
    struct input input = {(const char *)values, sizeof *values};
    return columns_fold(input, rows, columns, stride, into);
}

#include "daemon/stats/bin_body.h"

#define FOLD_OF_BODY(name)                                                                         \
    {                                                                                              \
        name, series_fold_f64, series_fold_f32, columns_fold_f64, columns_fold_f32, bins_find_f64, \
            bins_find_f32                                                                          \
    }

/* Seeded series that are hard on a variance. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum shape {
    SHAPE_OFFSET,
    SHAPE_ONE_ULP_STEP,
    SHAPE_RAMP,
    SHAPE_HUGE_FIRST,
    SHAPE_HUGE_FIRST_THEN_CONSTANT,
    SHAPE_HUGE_PIVOTS,
    SHAPE_CONSTANT,
    SHAPE_ONE_ULP_OUTLIER,
    SHAPE_ALTERNATING,
    SHAPE_HEAVY_TAIL,
    SHAPE_LIMITS,
    SHAPE_EVERY_MAGNITUDE,
    SHAPE_INTEGERS, /* whose magnitudes add up to nearly 2^53 */
    SHAPE_COUNT,
};

/* Fills every `stride`-th value. If `narrow`, with values that a float holds exactly. */
void shape_fill(enum shape shape, uint64_t *seed, bool narrow, double *values, size_t count,
                size_t stride);

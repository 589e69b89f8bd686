#include "tests/unit/stats/shapes.h"

#include <math.h>

#include "proto/sample.h"
#include "tests/unit/unit.h"

struct series {
    size_t count, outlier_index;
    double base, next_to_base, largest;
};

static double shape_value(enum shape shape, const struct series *series, size_t i, uint64_t *seed)
{
    double unit = random_unit(seed), sign = random_below(seed, 2) ? 1 : -1;
    double base = series->base, ulp = series->next_to_base - base;
    switch (shape) {
    case SHAPE_OFFSET:
        return base + 16384 * ulp * unit;
    case SHAPE_ONE_ULP_STEP:
        return i < series->count / 2 ? base : base + ulp;
    case SHAPE_RAMP:
        return base + 1001 * ulp * (double)i;
    case SHAPE_HUGE_FIRST:
        return i == 0 ? base : unit;
    case SHAPE_HUGE_FIRST_THEN_CONSTANT:
        return i == 0 ? base : 0.1;
    case SHAPE_HUGE_PIVOTS:
        return i % 256 == 0 ? sign * base : unit;
    case SHAPE_ONE_ULP_OUTLIER:
        return i == series->outlier_index ? base + ulp : base;
    case SHAPE_ALTERNATING:
        return i / 32 % 2 ? base : -base;
    case SHAPE_HEAVY_TAIL:
        return sign / ((1 - unit) * (1 - unit));
    case SHAPE_LIMITS:
        return sign * series->largest * fmin(1, 2 * unit);
    case SHAPE_EVERY_MAGNITUDE:
        return sign * pow(series->largest, 2 * unit - 1);
    case SHAPE_INTEGERS:
        return sign * (i == 0 ? 0x1p52 : floor(unit * 0x1.fp51 / (double)series->count));
    default:
        return base;
    }
}

void shape_fill(enum shape shape, uint64_t *seed, bool narrow, double *values, size_t count,
                size_t stride)
{
    struct series series = {.count = count, .largest = narrow ? 3e38 : VALUE_MAX};
    series.outlier_index = random_below(seed, (uint32_t)count);
    series.base = pow(10, 6 + 12 * random_unit(seed)) * (random_below(seed, 2) ? 1 : -1);
    if (narrow)
        series.base = (float)series.base;
    series.next_to_base =
        narrow ? nextafterf((float)series.base, INFINITY) : nextafter(series.base, INFINITY);
    for (size_t i = 0; i < count; i++) {
        double value = shape_value(shape, &series, i, seed);
        values[i * stride] = narrow ? (float)value : value;
    }
}

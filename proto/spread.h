/* The variance and standard deviation, derived from the count and M2 that answers carry. Every
 * output derives them here, so that all agree on where a figure is undefined. */
#pragma once

#include <math.h>

struct spread {
    double variance, stddev;               /* M2 / count; NaN unless the count is above 0 */
    double sample_variance, sample_stddev; /* M2 / (count - 1); NaN unless the count is above 1 */
};

/* `count` is a sum of weights, so it need not be whole. */
static inline struct spread spread_of(double count, double m2)
{
    double variance = count > 0 ? m2 / count : NAN;
    double sample_variance = count > 1 ? m2 / (count - 1) : NAN;
    return (struct spread){variance, sqrt(variance), sample_variance, sqrt(sample_variance)};
}

/* Reads quantiles and the edges of bins from a histogram. It uses only the operations that IEEE 754
 * defines exactly, so every machine gives the same bits. Pure. */
#pragma once

#include "daemon/stats/histogram.h"
#include "daemon/stats/moments.h"

struct range {
    double low, high;
};

double histogram_weight(const struct histogram *histogram);

/* The edges of the bin at `place`. */
struct range histogram_range(const struct histogram *histogram, size_t place);

/* The place of the first bin up to which the weights add up to `rank`, or else of the last. The
 * histogram must not be empty. */
size_t histogram_find(const struct histogram *histogram, double rank);

/* The share of a series' count that its histogram has: exactly 1 if it has every sample. */
double histogram_coverage(const struct histogram *histogram, const struct moments *moments);

/* The relative error that its quantiles are within, rounded up to two digits. The histogram must
 * not be empty. */
double histogram_error(const struct histogram *histogram);

/* Estimates the sample at rank ceil(q x weight), for each q of `quantiles`, which must rise. The
 * histogram must not be empty, and `moments` must include its samples. */
void histogram_quantiles(const struct histogram *histogram, const struct moments *moments,
                         const double *quantiles, size_t count, double *values);

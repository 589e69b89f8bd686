/* Gathers the many buckets of a sketch into the few rows of a histogram that people can read. Pure.
 *
 * The *body* is the range around the middle nine tenths of the samples. Its rows are of one width,
 * or of one ratio if that shows more. Samples far from it are *tails*, with a few logarithmic rows
 * of their own, so that one stall cannot squeeze all other samples into a single row. Zeros have
 * their own row too. The rows of a coarse sketch are its own buckets instead. */
#pragma once

#include <stdbool.h>

#include "proto/statistic.h"

#define BINS_MAX 64

/* The weight of the samples from `from` up to, but not including, `to`. A constant, such as the
 * zeros, has both the same. */
struct bin {
    double from, to, count;
    bool is_tail;
};

struct bins {
    struct bin rows[BINS_MAX]; /* in rising order */
    size_t count;
    bool is_logarithmic; /* the body is */
    double total;
};

/* Makes up to `max_rows` rows, or the fewest that it can if those are more. A long run of empty
 * rows becomes one. Returns false if the series' histogram is missing, or not as the protocol
 * describes. */
bool bins_gather(const Welford__Statistics *series, size_t max_rows, struct bins *bins);

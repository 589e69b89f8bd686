/* Counts many samples into one sketch at a time. A fold's SIMD code finds their bins, and each then
 * costs one increment in a table. The sketch itself seldom changes before the end. Pure. All zero
 * is a counter that has not begun. */
#pragma once

#include "daemon/stats/fold.h"
#include "daemon/stats/histogram.h"

struct counter {
    const struct fold *fold;
    struct sketch sketch;
    double weight; /* of each sample */
    struct counter_table *table;
};

/* Takes over the sketch. counter_end gives it back, with the samples that were added since. */
void counter_begin(struct counter *counter, const struct fold *fold, struct sketch sketch,
                   double weight);
struct sketch counter_end(struct counter *counter);

/* The values must be valid, and need not be aligned. */
void counter_add_f64(struct counter *counter, const double *values, size_t count);
void counter_add_f32(struct counter *counter, const float *values, size_t count);
/* Adds samples by their finest bins. */
void counter_add_bins(struct counter *counter, const int32_t *bins, size_t count);

/* Frees the table, which takes 256 KiB for each sign, or up to 12 MiB for every magnitude. Call it
 * after counter_end. The counter can still be used. */
void counter_free(struct counter *counter);

/* A sketch of samples, decoded: the bins in use, in rising order, with their weights. Pure.
 *
 * Each side of 0 has the finest bins of which at most 128 are in use. If those would be wider than
 * 1.09%, it has the finest from that width on of which at most 2,048 are, which is enough for
 * magnitudes of 1e9 to 1. More samples never use fewer bins, so the width depends on the samples
 * alone, and not on the order of merging. */
#pragma once

#include "daemon/stats/bin.h"
#include "daemon/stats/sketch.h"

#define HISTOGRAM_SIDE_BINS 2048
#define HISTOGRAM_MAX_BINS (2 * HISTOGRAM_SIDE_BINS + 1)

struct histogram {
    struct shifts shifts;
    size_t count;
    int32_t bins[HISTOGRAM_MAX_BINS];
    double weights[HISTOGRAM_MAX_BINS];
};

/* The sketch may be empty, and must not be a set's. */
void histogram_read(struct histogram *histogram, struct text sketch);
void histogram_add(struct histogram *into, struct text sketch);

/* Adds `other`, whose bins may be finer than the rule allows, and which it may change. */
void histogram_merge(struct histogram *into, struct histogram *other);

/* Brings a histogram that a source has filled, with rising bins and shifts up to BIN_MAX_SHIFT, to
 * the form that the rule gives it. Bins of weight 0 are dropped, so it may become empty. */
void histogram_fit(struct histogram *histogram);

/* Leaves in `newer` what its bins have gained since `older`, at the coarser shifts of the two, to
 * which it brings `older`. Returns false if a bin has fallen, and `newer` is then as it was. */
bool histogram_subtract(struct histogram *newer, struct histogram *older);

/* Encodes a histogram that is not empty. Equal ones give equal bytes. */
struct text histogram_write(const struct histogram *histogram, char out[SKETCH_MAX_BYTES]);

/* Shifts that the sketch's histogram has at least, found with no decoding. */
struct shifts histogram_least_shifts(struct text sketch);

/* A sender's histogram has no M2, and a comparison needs one to tell a gap from noise. A *stand-in*
 * takes its place there, and is never shown. It is the least of:
 *
 * - the most that M2 can be, by the sketch's bins;
 * - the most that it can be, between min and max;
 * - what the scatter of the series' means over its buckets of time implies;
 * - the M2 of a series in which one sample made the whole sum, which no gap is beyond. */
#pragma once

#include "daemon/stats/moments.h"
#include "daemon/stats/sketch.h"

struct bucket_sum {
    double count, sum;
};

/* It begins as all zero, apart from `known`. */
struct stand_in {
    struct moments known; /* of the samples that came before any histogram, and are not added */
    struct moments rest;
    struct sketch sketch; /* of `rest` */
    VEC(struct bucket_sum) buckets;
};

void stand_in_add(struct stand_in *stand_in, const struct moments *moments, struct text sketch);

/* Tells of a bucket of time. The samples that are in none count as one more. */
void stand_in_note_bucket(struct stand_in *stand_in, const struct moments *bucket);

/* Returns the stand-in, and frees the memory. */
double stand_in_finish(struct stand_in *stand_in);

/* The moments with an M2 that a comparison can use: their own, or else `stand_in`. */
static inline struct moments stand_in_apply(struct moments moments, double stand_in)
{
    if (!moments_know_m2(&moments))
        moments.m2 = (struct two_double){stand_in, 0};
    return moments;
}

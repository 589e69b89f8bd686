/* The scalar fold: Welford's update in plain doubles around a pivot, one sample at a time. It is
 * one cache line, for samples scattered over many series. Pure. */
#pragma once

#include <stdint.h>

#include "daemon/moments/moments.h"

/* Rounding errors grow with the steps from one pivot. */
#define FOLD_MAX_STEPS 256

/* Empty when `steps` is 0, whatever the rest holds. */
struct scalar_fold {
    double pivot, mean, m2, sum, min, max, last;
    uint32_t steps;
    uint32_t spare; /* the owner's, never touched here */
};

/* Takes the first sample of an empty fold. */
static inline void scalar_fold_start(struct scalar_fold *fold, double value)
{
    fold->pivot = fold->sum = fold->min = fold->max = fold->last = value;
    fold->mean = fold->m2 = 0;
    fold->steps = 1;
}

/* Takes a later sample. Needs 0 < steps < FOLD_MAX_STEPS. */
static inline void scalar_fold_step(struct scalar_fold *fold, double value)
{
    double shifted = value - fold->pivot, distance = shifted - fold->mean;
    fold->mean += distance / ++fold->steps;
    fold->m2 += distance * (shifted - fold->mean);
    fold->sum += value;
    fold->min = value < fold->min ? value : fold->min;
    fold->max = value > fold->max ? value : fold->max;
    fold->last = value;
}

/* Combines the fold, if it has samples, into `into`, and empties it. */
void scalar_fold_finish(struct scalar_fold *fold, struct moments *into);

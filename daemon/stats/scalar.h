/* The scalar fold: Welford's update in plain doubles around a pivot, one sample at a time. It is
 * one cache line, for samples scattered over many series. Pure. */
#pragma once

#include <stdint.h>

#include "daemon/stats/moments.h"

/* The most samples that one fold takes, because rounding errors grow with the steps from a
 * pivot. */
#define FOLD_MAX_STEPS 256

/* A sample's offset is its time, in microseconds after a time that the fold's owner keeps. */
#define FOLD_STEP_BITS 9
#define FOLD_MAX_OFFSET_US (UINT32_MAX >> FOLD_STEP_BITS)

/* A fold with no steps is empty, whatever its other fields hold. The pivot is its first sample, and
 * `mean` is relative to the pivot. */
struct scalar_fold {
    double pivot, mean, m2, sum, min, max, last;
    uint32_t progress;   /* the number of steps in the low bits, and the offset of `last` above */
    uint32_t owner_data; /* for the fold's owner to use: no function here touches it */
};
_Static_assert(sizeof(struct scalar_fold) == 64, "a scalar fold is one cache line");

static inline uint32_t scalar_fold_steps(const struct scalar_fold *fold)
{
    return fold->progress & ((1u << FOLD_STEP_BITS) - 1);
}

/* Takes the first sample of an empty fold. */
static inline void scalar_fold_start(struct scalar_fold *fold, double value, uint32_t offset_us)
{
    fold->pivot = fold->sum = fold->min = fold->max = fold->last = value;
    fold->mean = fold->m2 = 0;
    fold->progress = offset_us << FOLD_STEP_BITS | 1;
}

/* Takes a sample after the first. The fold must have from 1 to FOLD_MAX_STEPS - 1 steps. */
static inline void scalar_fold_step(struct scalar_fold *fold, double value, uint32_t offset_us)
{
    uint32_t steps = scalar_fold_steps(fold) + 1;
    double shifted = value - fold->pivot, distance = shifted - fold->mean;
    fold->progress = offset_us << FOLD_STEP_BITS | steps;
    fold->mean += distance / steps;
    fold->m2 += distance * (shifted - fold->mean);
    fold->sum += value;
    fold->min = value < fold->min ? value : fold->min;
    fold->max = value > fold->max ? value : fold->max;
    fold->last = value;
}

/* Combines the fold, if it has samples, into `into`, and empties it. Its offsets count from
 * `from_us`. */
void scalar_fold_finish(struct scalar_fold *fold, int64_t from_us, struct moments *into);

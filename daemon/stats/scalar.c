#include "daemon/stats/scalar.h"

void scalar_fold_finish(struct scalar_fold *fold, int64_t from_us, struct moments *into)
{
    if (scalar_fold_steps(fold) == 0)
        return;
    /* Written in place where it can be: reading it back at once would stall the CPU. */
    struct moments scratch, *folded = moments_are_empty(into) ? into : &scratch;
    *folded = (struct moments){
        .count = {scalar_fold_steps(fold), 0},
        .mean = two_double_of_sum(fold->pivot, fold->mean),
        .m2 = {fold->m2, 0},
        .sum = {fold->sum, 0},
        .min = fold->min,
        .max = fold->max,
        .last = fold->last,
        .last_us = (double)(from_us + (fold->progress >> FOLD_STEP_BITS)),
    };
    if (folded != into)
        moments_combine(into, folded);
    fold->progress = 0;
}

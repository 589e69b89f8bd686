#include "daemon/moments/scalar.h"

void scalar_fold_finish(struct scalar_fold *fold, struct moments *into)
{
    if (fold->steps == 0)
        return;
    /* Written in place where it can be: reading it back at once would stall the CPU. */
    struct moments scratch, *folded = moments_are_empty(into) ? into : &scratch;
    *folded = (struct moments){
        .count = {fold->steps, 0},
        .mean = two_double_of_sum(fold->pivot, fold->mean),
        .m2 = {fold->m2, 0},
        .sum = {fold->sum, 0},
        .min = fold->min,
        .max = fold->max,
        .last = fold->last,
    };
    if (folded != into)
        moments_combine(into, folded);
    fold->steps = 0;
}

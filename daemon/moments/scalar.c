#include "daemon/moments/scalar.h"

void scalar_fold_finish(struct scalar_fold *fold, struct moments *into)
{
    if (fold->steps == 0)
        return;
    struct moments folded = {
        .count = {fold->steps, 0},
        .mean = two_double_of_sum(fold->pivot, fold->mean),
        .m2 = {fold->m2, 0},
        .sum = {fold->sum, 0},
        .min = fold->min,
        .max = fold->max,
        .last = fold->last,
    };
    moments_combine(into, &folded);
    fold->steps = 0;
}

/* The SIMD folds, which turn many samples into moments or a sketch's bins at once, and the choice
 * of the one that suits the CPU. Pure. */
#pragma once

#include <stddef.h>

#include "daemon/stats/bin.h"
#include "daemon/stats/moments.h"

/* The shortest run that fills the lanes of every fold. */
#define FOLD_MIN_RUN 32

/* Each function combines `count` samples of one series into `into`. If any of them is NaN or past
 * the limit on a value, it returns false and leaves `into` as it was. `values` need not be aligned.
 * The samples have the time 0, so fold into moments that have no time yet, and then set it.
 *
 * The column forms take `rows` rows of `columns` series, each row `stride` values after the one
 * before, and combine column c into into[c]. One bad value leaves every column as it was.
 *
 * The last two forms give the bin of each value, which must be valid, in no set order. */
struct fold {
    const char *name; /* "avx512", "avx2", "neon" or "portable" */
    bool (*f64)(const double *values, size_t count, struct moments *into);
    bool (*f32)(const float *values, size_t count, struct moments *into);
    bool (*columns_f64)(const double *values, size_t rows, size_t columns, size_t stride,
                        struct moments *into);
    bool (*columns_f32)(const float *values, size_t rows, size_t columns, size_t stride,
                        struct moments *into);
    struct bin_range (*bins_f64)(const double *values, size_t count, struct shifts shifts,
                                 int32_t *bins);
    struct bin_range (*bins_f32)(const float *values, size_t count, struct shifts shifts,
                                 int32_t *bins);
};

/* The fold of that name, or the fastest for "auto". NULL if this CPU cannot run it. */
const struct fold *fold_choose(const char *name);

/* Whether `fold` agrees with the portable one on a fixed set of blocks. */
bool fold_self_check(const struct fold *fold);

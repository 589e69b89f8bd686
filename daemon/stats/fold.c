#include "daemon/stats/fold.h"

#include <stdint.h>
#include <string.h>

extern const struct fold fold_avx512, fold_avx2, fold_neon, fold_portable;

const struct fold *fold_choose(const char *name)
{
    const struct fold *fastest_first[] = {
#if defined(__x86_64__)
        __builtin_cpu_supports("avx512f") ? &fold_avx512 : NULL,
        __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? &fold_avx2 : NULL,
#elif defined(__aarch64__)
        &fold_neon,
#endif
        &fold_portable,
    };
    for (size_t i = 0; i < sizeof fastest_first / sizeof(const struct fold *); i++) {
        const struct fold *fold = fastest_first[i];
        if (fold && (strcmp(name, "auto") == 0 || strcmp(name, fold->name) == 0))
            return fold;
    }
    return NULL;
}

/* The self-check's input is longer than one block of the widest fold, and its columns fill no whole
 * number of vectors. */
enum {
    CHECK_VALUES = 8300,
    CHECK_COLUMNS = 19,
};

/* What each of a fold's four functions makes of the same values. */
struct outcome {
    bool accepted[4];
    struct moments moments[2 + 2 * CHECK_COLUMNS];
};

static struct outcome outcome_of(const struct fold *fold, const double *wide, const float *narrow,
                                 size_t count)
{
    struct outcome outcome;
    struct moments *moments = outcome.moments;
    for (size_t i = 0; i < sizeof outcome.moments / sizeof *moments; i++)
        moments[i] = MOMENTS_EMPTY;
    size_t rows = count / CHECK_COLUMNS;
    outcome.accepted[0] = fold->f64(wide, count, &moments[0]);
    outcome.accepted[1] = fold->f32(narrow, count, &moments[1]);
    outcome.accepted[2] = fold->columns_f64(wide, rows, CHECK_COLUMNS, CHECK_COLUMNS, &moments[2]);
    outcome.accepted[3] =
        fold->columns_f32(narrow, rows, CHECK_COLUMNS, CHECK_COLUMNS, &moments[2 + CHECK_COLUMNS]);
    return outcome;
}

/* Folds differ in their order of rounding. The values are integers, so the sums may not differ. */
static bool moments_agree(const struct moments *a, const struct moments *b)
{
    if (moments_are_empty(a) || moments_are_empty(b))
        return a->count.hi == b->count.hi;
    return a->count.hi == b->count.hi && a->sum.hi == b->sum.hi && a->min == b->min &&
           a->max == b->max && a->last == b->last &&
           fabs(a->mean.hi - b->mean.hi) <= 1e-13 * b->mean.hi &&
           fabs(a->m2.hi - b->m2.hi) <= 1e-13 * b->m2.hi;
}

static bool fold_agrees(const struct fold *fold, const double *wide, const float *narrow,
                        size_t count)
{
    struct outcome got = outcome_of(fold, wide, narrow, count);
    struct outcome expected = outcome_of(&fold_portable, wide, narrow, count);
    for (size_t i = 0; i < sizeof got.moments / sizeof *got.moments; i++)
        if (!moments_agree(&got.moments[i], &expected.moments[i]))
            return false;
    return memcmp(got.accepted, expected.accepted, sizeof got.accepted) == 0;
}

/* The order of the bins is open, so this compares the sums of their squares. */
static bool bins_agree(const struct fold *fold, const double *wide, const float *narrow)
{
    const struct shifts shifts = {1, 0};
    int32_t bins[2][CHECK_VALUES];
    fold->bins_f64(wide, CHECK_VALUES, shifts, bins[0]);
    fold->bins_f32(narrow, CHECK_VALUES, shifts, bins[1]);
    int64_t difference = 0;
    for (size_t i = 0; i < CHECK_VALUES; i++) {
        int64_t expected[] = {bin_coarsen(bin_of(wide[i]), shifts),
                              bin_coarsen(bin_of(narrow[i]), shifts)};
        for (size_t form = 0; form < 2; form++)
            difference += (int64_t)bins[form][i] * bins[form][i] - expected[form] * expected[form];
    }
    return difference == 0;
}

bool fold_self_check(const struct fold *fold)
{
    double wide[CHECK_VALUES];
    float narrow[CHECK_VALUES];
    for (uint32_t i = 0; i < CHECK_VALUES; i++) {
        uint32_t noise = (i * 2654435761U) >> 20;
        wide[i] = 1e11 + noise;
        narrow[i] = (float)(1000000 + noise);
    }
    /* These counts give every length of tail, up to the 32 lanes of the widest fold. */
    for (size_t count = 1; count <= 64; count++)
        if (!fold_agrees(fold, wide, narrow, count))
            return false;
    if (!fold_agrees(fold, wide, narrow, CHECK_VALUES))
        return false;
    wide[CHECK_VALUES / 2] = narrow[CHECK_VALUES / 2] = NAN;
    if (!fold_agrees(fold, wide, narrow, CHECK_VALUES))
        return false;
    for (int i = 0; i < CHECK_VALUES; i++)
        wide[i] = narrow[i] = (float)i * 0.25f - 1000;
    return bins_agree(fold, wide, narrow);
}

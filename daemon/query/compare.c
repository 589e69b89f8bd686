#include "daemon/query/compare.h"

#include <float.h>

#include "proto/effect.h"

/* For normal data, the standard deviation over the MAD and over the mean absolute deviation. */
#define MAD_TO_STDDEV 1.482602218505602
#define MEAN_DEVIATION_TO_STDDEV 1.2533141373155003

/* The order of its samples can move a mean by this share of their standard deviation. Taken for a
 * distance, that would make a MAD of 0 a tiny one, and every score absurd. */
#define ROUNDING 1e-13

/* Sums of squares are the M2 of combined states, so they keep the two doubles. */
static void analyse_variance(const struct standing *standings, size_t all,
                             Welford__Comparison *comparison)
{
    size_t count = 0;
    struct moments between = MOMENTS_EMPTY, within = MOMENTS_EMPTY;
    for (size_t i = 0; i < all; i++) {
        struct moments mean = standings[i].group->moments, spread = mean;
        count += !moments_are_empty(&mean);
        mean.m2 = spread.mean = (struct two_double){0};
        moments_combine(&between, &mean);
        moments_combine(&within, &spread);
    }
    double freedom = within.count.hi - (double)count;
    double within_variance = freedom > 0 ? within.m2.hi / freedom : 0;
    comparison->between_ss = between.m2.hi;
    comparison->within_ss = within.m2.hi;
    comparison->f = count > 1 && within_variance > 0
                        ? between.m2.hi / (double)(count - 1) / within_variance
                        : NAN;
}

static int by_value(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

/* Sorts `values` in place, and returns their median. */
static double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* Sets each group's distance from the median of the values, and returns that median. A distance is
 * taken from a pivot near the median, so it is exact however large an offset the values share. */
static double measure_distances(struct standing *standings, size_t count, double *scratch)
{
    for (size_t i = 0; i < count; i++)
        scratch[i] = standings[i].estimate->value.hi;
    double pivot = median(scratch, count);
    for (size_t i = 0; i < count; i++) {
        struct two_double value = standings[i].estimate->value;
        scratch[i] = standings[i].distance = (value.hi - pivot) + value.lo;
    }
    double rest = median(scratch, count);
    for (size_t i = 0; i < count; i++) {
        const struct estimate *estimate = standings[i].estimate;
        standings[i].distance -= rest;
        if (fabs(standings[i].distance) < ROUNDING * deviation_of(estimate->m2, estimate->freedom))
            standings[i].distance = 0;
    }
    return pivot + rest;
}

static int by_distance(const void *a, const void *b)
{
    const struct standing *first = a, *second = b;
    int order = by_value(&first->distance, &second->distance);
    return order ? order : text_compare(key_view(first->group->key), key_view(second->group->key));
}

/* Orders odd groups first, and then by score. A noisy group can have the highest score, and must
 * not push an odd one out of the top. */
static int by_oddness(const void *a, const void *b)
{
    const struct standing *first = a, *second = b;
    int order = (second->verdict == VERDICT_ODD) - (first->verdict == VERDICT_ODD);
    if (order == 0)
        order = by_value(&second->oddness, &first->oddness);
    return order ? order : text_compare(key_view(first->group->key), key_view(second->group->key));
}

static double measure_scale(const struct standing *standings, size_t count, double *scratch)
{
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += scratch[i] = fabs(standings[i].distance);
    double mad = median(scratch, count);
    return mad > 0 ? MAD_TO_STDDEV * mad : MEAN_DEVIATION_TO_STDDEV * total / (double)count;
}

/* Scores a group that has been judged, and counts it in the comparison. One on the side that was
 * not asked for becomes usual, unless it is of another population. */
static void conclude(struct standing *standing, Welford__Compare__Direction direction,
                     Welford__Comparison *comparison)
{
    double scale = comparison->scale, distance = standing->distance - standing->origin;
    standing->score = scale > 0 ? fmax(-DBL_MAX, fmin(distance / scale, DBL_MAX)) : 0;
    standing->oddness = direction == WELFORD__COMPARE__DIRECTION__HIGH  ? standing->score
                        : direction == WELFORD__COMPARE__DIRECTION__LOW ? -standing->score
                                                                        : fabs(standing->score);
    if (standing->oddness <= 0 && standing->verdict != VERDICT_APART)
        standing->verdict = VERDICT_USUAL;
    comparison->odd_groups += standing->verdict == VERDICT_ODD;
    comparison->slight_groups += standing->verdict == VERDICT_SLIGHT;
    comparison->apart_groups += standing->verdict == VERDICT_APART;
}

void compare_groups(struct standing *standings, size_t count, const Welford__Compare *options,
                    Welford__Comparison *comparison, struct arena *arena)
{
    analyse_variance(standings, count, comparison);
    comparison->groups = count;
    comparison->too_few = count < VERDICT_MIN_GROUPS;
    comparison->min_effect = options->has_min_effect_case ? options->min_effect : EFFECT_DEFAULT;
    comparison->populations = count > 0;
    comparison->median = NAN;
    if (count == 0)
        return;
    double *scratch = must_alloc(count * sizeof *scratch);
    comparison->median = measure_distances(standings, count, scratch);
    comparison->scale = measure_scale(standings, count, scratch);
    free(scratch);

    qsort(standings, count, sizeof *standings, by_distance);
    if (count == 2) {
        comparison->difference = arena_message(arena, &welford__difference__descriptor);
        verdict_judge_pair(standings, comparison->median, comparison->difference);
    } else if (!comparison->too_few) {
        comparison->populations =
            verdict_judge(standings, count, comparison->median, comparison->min_effect);
    }
    for (size_t i = 0; i < count; i++)
        conclude(&standings[i], options->direction, comparison);
    qsort(standings, count, sizeof *standings, by_oddness);
}

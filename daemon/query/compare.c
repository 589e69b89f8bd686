#include "daemon/query/compare.h"

#include <float.h>

/* For normal data, the standard deviation over the MAD and over the mean absolute deviation. */
#define MAD_TO_STDDEV 1.482602218505602
#define MEAN_DEVIATION_TO_STDDEV 1.2533141373155003

/* The order of its samples can move a mean by this share of their standard deviation. Taken for a
 * distance, that would make a MAD of 0 a tiny one, and every score absurd. */
#define ROUNDING 1e-13

#define MIN_GROUPS 3
/* Iglewicz and Hoaglin's bound for such a score. */
#define ODD_SCORE 3.5
/* A few means can have a tiny MAD by chance, so an odd one must also be beyond its own noise. */
#define ODD_STANDARD_ERRORS 4

/* Sums of squares are the M2 of combined states, so they keep the two doubles. */
static double analyse_variance(const struct group *groups, size_t count,
                               Welford__Comparison *comparison)
{
    struct moments between = MOMENTS_EMPTY, within = MOMENTS_EMPTY;
    for (size_t i = 0; i < count; i++) {
        struct moments mean = groups[i].moments, spread = groups[i].moments;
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
    return within_variance;
}

static int by_value(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

/* Sorts them. */
static double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* Leaves each mean's distance from the median in its score. Taken from a pivot near the median,
 * that is exact however large an offset the means share. */
static double measure_distances(struct standing *standings, size_t count, double *scratch)
{
    for (size_t i = 0; i < count; i++)
        scratch[i] = standings[i].group->moments.mean.hi;
    double pivot = median(scratch, count);
    for (size_t i = 0; i < count; i++) {
        struct two_double mean = standings[i].group->moments.mean;
        scratch[i] = standings[i].score = (mean.hi - pivot) + mean.lo;
    }
    double rest = median(scratch, count);
    for (size_t i = 0; i < count; i++) {
        const struct moments *moments = &standings[i].group->moments;
        standings[i].score -= rest;
        if (fabs(standings[i].score) < ROUNDING * sqrt(moments->m2.hi / moments->count.hi))
            standings[i].score = 0;
    }
    return pivot + rest;
}

static int by_oddness(const void *a, const void *b)
{
    const struct standing *first = a, *second = b;
    int order = by_value(&second->oddness, &first->oddness);
    return order ? order : text_compare(key_view(first->group->key), key_view(second->group->key));
}

void compare_groups(const struct group *groups, size_t count, Welford__Compare__Direction direction,
                    struct standing *standings, Welford__Comparison *comparison)
{
    double within_variance = analyse_variance(groups, count, comparison);
    comparison->groups = count;
    comparison->too_few = count < MIN_GROUPS;
    comparison->median = NAN;
    if (count == 0)
        return;
    for (size_t i = 0; i < count; i++)
        standings[i].group = &groups[i];
    double *scratch = must_alloc(count * sizeof *scratch), total = 0;
    comparison->median = measure_distances(standings, count, scratch);
    for (size_t i = 0; i < count; i++)
        total += scratch[i] = fabs(standings[i].score);
    double mad = median(scratch, count);
    free(scratch);
    comparison->scale =
        mad > 0 ? MAD_TO_STDDEV * mad : MEAN_DEVIATION_TO_STDDEV * total / (double)count;

    for (struct standing *standing = standings; standing < standings + count; standing++) {
        double distance = standing->score;
        double noise = sqrt(within_variance / standing->group->moments.count.hi);
        standing->score =
            comparison->scale > 0 ? fmax(-DBL_MAX, fmin(distance / comparison->scale, DBL_MAX)) : 0;
        standing->oddness = direction == WELFORD__COMPARE__DIRECTION__HIGH  ? standing->score
                            : direction == WELFORD__COMPARE__DIRECTION__LOW ? -standing->score
                                                                            : fabs(standing->score);
        /* With a MAD of 0 most groups agree exactly, and any that does not stands out. */
        standing->odd = !comparison->too_few && fabs(distance) > ODD_STANDARD_ERRORS * noise &&
                        (mad > 0 ? standing->oddness >= ODD_SCORE : standing->oddness > 0);
    }
    qsort(standings, count, sizeof *standings, by_oddness);
}

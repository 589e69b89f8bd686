/* The Welford state of a series, and Chan's combine. Pure, and the same bits on every machine. */
#pragma once

#include <math.h>
#include <stdbool.h>

/* An unevaluated sum hi + lo, where hi is the nearest double to it. */
struct two_double {
    double hi, lo;
};

/* a + b with no rounding: Knuth's two-sum. */
static inline struct two_double two_double_of_sum(double a, double b)
{
    double hi = a + b, b_part = hi - a;
    return (struct two_double){hi, (a - (hi - b_part)) + (b - b_part)};
}

/* These thirteen doubles, in this order, are also the form between ranks and on disk. Once a
 * sender's histogram is among the samples, m2.hi is NaN, and m2.lo holds the flags below. */
struct moments {
    struct two_double count, mean, m2, sum;
    double min;           /* +infinity if never set */
    double max;           /* -infinity if never set */
    double last;          /* NaN if never set */
    double last_us;       /* the time of `last`: whole microseconds on the cluster's clock */
    double weight_excess; /* the sum of w (w - 1) over the weights above 1 */
};

/* Weights that are not whole round as they add up. Two counts that differ by less than this share
 * may be of the same samples. */
#define COUNT_ROUNDING 1e-9

#define MOMENTS_EMPTY ((struct moments){.min = INFINITY, .max = -INFINITY, .last = NAN})

static inline bool moments_are_empty(const struct moments *moments)
{
    return moments->count.hi == 0;
}

static inline bool moments_know_m2(const struct moments *moments)
{
    return !isnan(moments->m2.hi);
}

/* A bound is a value that no sample is beyond, and that none need have reached. */
struct extremes {
    double min, max;
    bool min_is_bound, max_is_bound;
};

enum {
    MIN_IS_BOUND = 1,
    MAX_IS_BOUND = 2
};

static inline struct extremes moments_extremes(const struct moments *moments)
{
    unsigned bounds = moments_know_m2(moments) ? 0 : (unsigned)moments->m2.lo;
    return (struct extremes){moments->min, moments->max, bounds & MIN_IS_BOUND,
                             bounds & MAX_IS_BOUND};
}

/* The lowest and the highest sample, or NaN where that is not known. */
static inline double moments_min(const struct moments *moments)
{
    return isinf(moments->min) || moments_extremes(moments).min_is_bound ? NAN : moments->min;
}

static inline double moments_max(const struct moments *moments)
{
    return isinf(moments->max) || moments_extremes(moments).max_is_bound ? NAN : moments->max;
}

/* Kish's design effect. A sample of weight 100 adds 100 to the count and is still one observation,
 * so a mean is as uncertain as one of this many times fewer samples. It is 1 without weights. */
static inline double moments_design_effect(const struct moments *moments)
{
    return 1 + moments->weight_excess / moments->count.hi;
}

/* The moments of one sample. `last_us` is 0, for the caller to set. */
struct moments moments_of_sample(double value, double weight);

/* The moments of samples that a client has summarised. Pass +infinity and -infinity for an unknown
 * min and max. */
struct moments moments_of_summary(double count, double mean, double m2, double min, double max);

/* The moments of samples that their sender has counted in a histogram, whose M2 is unknown. The
 * count must be above 0. With no min and max, pass the bounds -VALUE_MAX and VALUE_MAX. */
struct moments moments_of_histogram(double count, double sum, struct extremes extremes);

/* Gives every sample in `moments`, whose M2 must be known, this weight in place of 1. */
void moments_weigh(struct moments *moments, double weight);

/* Combines `newer` into `into` by Chan's formula. Either may be empty. `last` is the one with the
 * later time, so the order of merging does not decide it. Only between equal times, as within one
 * read, does that of `newer` win. */
void moments_combine(struct moments *into, const struct moments *newer);

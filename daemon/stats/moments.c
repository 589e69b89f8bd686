#include "daemon/stats/moments.h"

/* fma() rounds once on every machine, so it gives the product's exact error everywhere. */
static struct two_double two_double_scale(struct two_double a, double factor)
{
    double hi = a.hi * factor;
    return two_double_of_sum(hi, fma(a.hi, factor, -hi) + a.lo * factor);
}

static inline struct two_double two_double_add(struct two_double a, struct two_double b)
{
    struct two_double sum = two_double_of_sum(a.hi, b.hi);
    return two_double_of_sum(sum.hi, sum.lo + (a.lo + b.lo));
}

static inline struct two_double two_double_add_double(struct two_double a, double b)
{
    struct two_double sum = two_double_of_sum(a.hi, b);
    return two_double_of_sum(sum.hi, sum.lo + a.lo);
}

/* Adds two sums that are not negative. Nothing cancels, so the high part stays the larger and the
 * cheaper fast two-sum is exact. */
static inline struct two_double two_double_add_positive(struct two_double a, struct two_double b)
{
    struct two_double sum = two_double_of_sum(a.hi, b.hi);
    double lo = sum.lo + (a.lo + b.lo), hi = sum.hi + lo;
    return (struct two_double){hi, lo - (hi - sum.hi)};
}

struct moments moments_of_summary(double count, double mean, double m2, double min, double max)
{
    double sum = mean * count;
    return (struct moments){
        .count = {count, 0},
        .mean = {mean, 0},
        .m2 = {m2, 0},
        .sum = {sum, fma(mean, count, -sum)},
        .min = min,
        .max = max,
        .last = NAN,
    };
}

/* The constant NAN has the same bits on every machine, which a computed NaN has not. */
static struct two_double unknown_m2(bool min_is_bound, bool max_is_bound)
{
    return (struct two_double){NAN, min_is_bound * MIN_IS_BOUND + max_is_bound * MAX_IS_BOUND};
}

struct moments moments_of_histogram(double count, double sum, struct extremes extremes)
{
    double mean = sum / count;
    return (struct moments){
        .count = {count, 0},
        .mean = {mean, fma(-mean, count, sum) / count},
        .m2 = unknown_m2(extremes.min_is_bound, extremes.max_is_bound),
        .sum = {sum, 0},
        .min = extremes.min,
        .max = extremes.max,
        .last = NAN,
    };
}

/* An extreme of both is exact if either side has it exactly. */
__attribute__((cold)) static struct two_double unknown_m2_of_both(const struct moments *first,
                                                                  const struct moments *second)
{
    struct extremes a = moments_extremes(first), b = moments_extremes(second);
    return unknown_m2((a.min_is_bound || a.min > b.min) && (b.min_is_bound || b.min > a.min),
                      (a.max_is_bound || a.max < b.max) && (b.max_is_bound || b.max < a.max));
}

static double excess_of(double weight)
{
    return weight > 1 ? weight * (weight - 1) : 0;
}

struct moments moments_of_sample(double value, double weight)
{
    struct moments moments = moments_of_summary(weight, value, 0, value, value);
    moments.last = value;
    moments.weight_excess = excess_of(weight);
    return moments;
}

void moments_weigh(struct moments *moments, double weight)
{
    moments->weight_excess = moments->count.hi * excess_of(weight);
    moments->count = two_double_scale(moments->count, weight);
    moments->m2 = two_double_scale(moments->m2, weight);
    moments->sum = two_double_scale(moments->sum, weight);
}

void moments_combine(struct moments *into, const struct moments *newer)
{
    if (moments_are_empty(newer))
        return;
    if (moments_are_empty(into)) {
        *into = *newer;
        return;
    }

    /* From the heavier side the mean moves half the distance at most. The roundings below are
     * relative to that move, so plain doubles will do for it. */
    bool newer_is_heavier = newer->count.hi > into->count.hi;
    const struct moments *heavy = newer_is_heavier ? newer : into;
    const struct moments *light = newer_is_heavier ? into : newer;
    double share = light->count.hi / (heavy->count.hi + light->count.hi);
    double distance = (light->mean.hi - heavy->mean.hi) + (light->mean.lo - heavy->mean.lo);
    /* na * nb / n, in a form that does not underflow with tiny weights. */
    double between = distance * (distance * (light->count.hi * (1 - share)));

    into->mean = two_double_add_double(heavy->mean, distance * share);
    if (isunordered(heavy->m2.hi, light->m2.hi))
        into->m2 = unknown_m2_of_both(heavy, light);
    else
        into->m2 = two_double_add_positive(
            heavy->m2, (struct two_double){light->m2.hi + between, light->m2.lo});
    into->count = two_double_add_positive(into->count, newer->count);
    into->sum = two_double_add(into->sum, newer->sum);
    into->weight_excess += newer->weight_excess;
    into->min = newer->min < into->min ? newer->min : into->min;
    into->max = newer->max > into->max ? newer->max : into->max;
    if (!isnan(newer->last) && (newer->last_us >= into->last_us || isnan(into->last))) {
        into->last = newer->last;
        into->last_us = newer->last_us;
    }
}

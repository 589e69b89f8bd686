#include "daemon/query/estimate.h"

#include "daemon/base/alloc.h"
#include "daemon/query/stand_in.h"
#include "daemon/stats/distinct.h"
#include "daemon/stats/quantile.h"

/* A total's variance follows from its increments, and is not measured. It counts as well known. */
#define TOTAL_FREEDOM 100

/* The ranks of a ladder's rungs on each side of its quantile, in standard errors. */
static const double rung_errors[] = {0, 0.5, 1,  1.5, 2,  2.5, 3,  4,       5,
                                     6, 8,   11, 16,  23, 32,  64, INFINITY};
#define MIDDLE_RUNG (LADDER_RUNGS / 2)
_Static_assert(LENGTH(rung_errors) == MIDDLE_RUNG + 1, "each rung has a rank");
/* The rungs that are this far from the middle give the slope of the distribution. The lesser of the
 * two counts: a gap between two modes is for the ranks to judge. */
#define SLOPE_RUNG 4

/* The furthest that a sample lies from the mean. A summary may lack min and max, and then the root
 * of M2 bounds that distance. */
static double reach_of(const struct moments *of)
{
    bool known = isfinite(of->min) && isfinite(of->max);
    return known ? fmax(of->max - of->mean.hi, of->mean.hi - of->min) : sqrt(of->m2.hi);
}

void parts_add(struct parts *parts, const struct moments *series, double presence)
{
    parts->count++;
    parts->presence += presence;
    if (moments_are_empty(series))
        return;
    parts->variance += series->m2.hi / series->count.hi;
    parts->reach += reach_of(series);
}

static double m2_of(const struct evidence *evidence)
{
    return stand_in_apply(*evidence->moments, evidence->stand_in).m2.hi;
}

/* ---- Means and single samples ---- */

/* The count and M2 are scaled to the observations that the group has in effect. */
static struct estimate of_mean(const struct evidence *evidence)
{
    const struct moments *moments = evidence->moments;
    double effect = moments_design_effect(moments);
    double count = moments->count.hi / effect, m2 = m2_of(evidence) / effect;
    return (struct estimate){
        .value = moments->mean,
        /* Weights can add up to less than 1, but there was at least one sample. */
        .count = fmax(count, 1),
        .m2 = m2,
        /* Samples of small weight have a variance with a count under 1. */
        .freedom = fmax(count - 1, m2 > 0 ? count / 2 : 0),
        .has_stand_in = !moments_know_m2(moments),
        .reach = reach_of(moments),
        .readings = {moments->min, moments->max},
        .presence = 1,
    };
}

/* One sample is a mean of one, however many the group has. Only the others can show that it was no
 * stall, so it takes a few of them. */
static struct estimate of_sample(const struct evidence *evidence, double value)
{
    struct estimate estimate = of_mean(evidence);
    estimate.max_score = evidence->is_gauge ? INFINITY : estimate.count / 2;
    estimate.value = (struct two_double){value, 0};
    estimate.kind = NOISE_OF_SAMPLE;
    estimate.count = 1;
    return estimate;
}

static struct estimate of_last_sum(const struct evidence *evidence)
{
    struct estimate estimate = of_sample(evidence, evidence->last_sum);
    estimate.m2 = evidence->parts.variance * estimate.freedom;
    estimate.reach = evidence->parts.reach;
    estimate.max_score /= (double)evidence->parts.count;
    return estimate;
}

/* ---- Totals ---- */

/* `count` increments of this mean and M2, with this weight each, that come at random times. */
struct increments {
    double total, count, mean, m2, weight;
};

static struct estimate of_total(struct increments of, double divisor, struct parts parts)
{
    double squares = (of.m2 + of.count * of.mean * of.mean) / (divisor * divisor);
    return (struct estimate){
        .value = {divisor > 0 && parts.presence > 0 ? of.total / divisor : NAN, 0},
        .kind = NOISE_OF_TOTAL,
        .count = 1,
        .m2 = TOTAL_FREEDOM * of.weight * squares,
        .freedom = TOTAL_FREEDOM,
        .readings = {NAN, NAN},
        .presence = parts.presence / (double)parts.count,
        .increment = of.count > 0 ? sqrt(squares / of.count) : 0,
        .weight = of.weight,
        .unevenness = sqrt(of.weight * of.m2) / divisor,
    };
}

static double weight_of(const struct moments *moments)
{
    return moments_are_empty(moments) ? 1 : moments_design_effect(moments);
}

static struct increments values_of(const struct evidence *evidence)
{
    const struct moments *of = evidence->moments;
    return (struct increments){of->sum.hi, of->count.hi, of->mean.hi, m2_of(evidence),
                               weight_of(of)};
}

static struct increments samples_of(const struct moments *of)
{
    return (struct increments){of->count.hi, of->count.hi, 1, 0, weight_of(of)};
}

static struct estimate of_distinct(const struct evidence *evidence)
{
    bool is_known = sketch_is_set(evidence->sketch) || moments_are_empty(evidence->moments);
    double count = is_known ? distinct_count(evidence->sketch) : NAN;
    struct estimate estimate =
        of_total((struct increments){count, count, 1, 0, 1}, 1, evidence->parts);
    double error = count > DISTINCT_EXACT_MAX ? DISTINCT_STANDARD_ERROR * count : 0;
    estimate.m2 += TOTAL_FREEDOM * error * error;
    return estimate;
}

/* ---- Quantiles ---- */

/* The standard error of the share of `count` samples that lie below a quantile. It is at least one
 * sample, so that the ladder of the highest quantiles still has steps. */
static double share_error(double quantile, double count)
{
    return sqrt(fmax(count * quantile * (1 - quantile), 1)) / count;
}

static double rung_share(double quantile, double error, int rung)
{
    double step = error * rung_errors[abs(rung - MIDDLE_RUNG)];
    return rung < MIDDLE_RUNG ? fmax(quantile - step, 0) : fmin(quantile + step, 1);
}

/* Returns NaN if the ladder ends at its middle. */
static double slope_to(const struct ladder *ladder, const double *shares, int rung)
{
    return (ladder->values[rung] - ladder->values[MIDDLE_RUNG]) /
           (shares[rung] - shares[MIDDLE_RUNG]);
}

static struct estimate of_quantile(const struct evidence *evidence, double quantile,
                                   struct arena *arena)
{
    struct estimate estimate = of_sample(evidence, NAN);
    if (evidence->sketch.size == 0 || sketch_is_set(evidence->sketch))
        return estimate;
    struct histogram histogram;
    histogram_read(&histogram, evidence->sketch);
    if (histogram_coverage(&histogram, evidence->moments) < 1)
        return estimate;

    estimate = of_mean(evidence);
    double error = share_error(quantile, estimate.count), shares[LADDER_RUNGS];
    for (int rung = 0; rung < LADDER_RUNGS; rung++)
        shares[rung] = rung_share(quantile, error, rung);
    struct ladder *ladder = arena_alloc(arena, sizeof *ladder);
    ladder->quantile = quantile;
    histogram_quantiles(&histogram, evidence->moments, shares, LADDER_RUNGS, ladder->values);

    double slope = fmin(slope_to(ladder, shares, MIDDLE_RUNG - SLOPE_RUNG),
                        slope_to(ladder, shares, MIDDLE_RUNG + SLOPE_RUNG));
    struct range bucket = histogram_range(
        &histogram, histogram_find(&histogram, quantile * evidence->moments->count.hi));
    estimate.value = (struct two_double){ladder->values[MIDDLE_RUNG], 0};
    estimate.kind = NOISE_OF_RANK;
    estimate.m2 = slope * error * slope * error * estimate.count * estimate.freedom;
    estimate.max_score = sqrt(estimate.count); /* a handful of samples can all be of one run */
    estimate.resolution = bucket.high - bucket.low;
    estimate.ladder = ladder;
    return estimate;
}

struct share_bounds estimate_share_beyond(const struct estimate *estimate, double limit, int side)
{
    const struct ladder *ladder = estimate->ladder;
    double error = share_error(ladder->quantile, estimate->count);
    struct share_bounds bounds = {0, 1};
    for (int rung = side > 0 ? LADDER_RUNGS - 1 : 0; rung >= 0 && rung < LADDER_RUNGS;
         rung -= side) {
        double below = rung_share(ladder->quantile, error, rung);
        bounds.most = side > 0 ? 1 - below : below;
        if (side * ladder->values[rung] <= side * limit)
            break;
        bounds.least = bounds.most;
    }
    return bounds;
}

/* ---- Any statistic ---- */

bool statistic_is_spread(struct statistic statistic)
{
    return statistic.kind == STATISTIC_VARIANCE || statistic.kind == STATISTIC_SAMPLE_VARIANCE ||
           statistic.kind == STATISTIC_STDDEV || statistic.kind == STATISTIC_SAMPLE_STDDEV ||
           statistic.kind == STATISTIC_M2;
}

bool statistic_is_total(struct statistic statistic)
{
    return statistic.kind == STATISTIC_COUNT || statistic.kind == STATISTIC_SUM ||
           statistic.kind == STATISTIC_COUNT_RATE || statistic.kind == STATISTIC_RATE ||
           statistic.kind == STATISTIC_DISTINCT;
}

static struct estimate of_statistic(struct statistic statistic, const struct evidence *evidence,
                                    struct arena *arena)
{
    const struct moments *moments = evidence->moments;
    switch (statistic.kind) {
    case STATISTIC_MEAN:
        return of_mean(evidence);
    case STATISTIC_MIN:
        return of_sample(evidence, moments_min(moments));
    case STATISTIC_MAX:
        return of_sample(evidence, moments_max(moments));
    case STATISTIC_LAST:
        return of_sample(evidence, moments->last);
    case STATISTIC_LAST_SUM:
        return of_last_sum(evidence);
    case STATISTIC_SUM:
        return of_total(values_of(evidence), 1, evidence->parts);
    case STATISTIC_RATE:
        return of_total(values_of(evidence), evidence->seconds, evidence->parts);
    case STATISTIC_COUNT:
        return of_total(samples_of(moments), 1, evidence->parts);
    case STATISTIC_COUNT_RATE:
        return of_total(samples_of(moments), evidence->seconds, evidence->parts);
    case STATISTIC_DISTINCT:
        return of_distinct(evidence);
    case STATISTIC_QUANTILE:
        return of_quantile(evidence, statistic.quantile, arena);
    default:
        return of_sample(evidence, NAN);
    }
}

bool estimate_make(struct estimate *estimate, struct statistic statistic,
                   const struct evidence *evidence, struct arena *arena)
{
    bool is_idle = moments_are_empty(evidence->moments);
    if (is_idle && !statistic_is_total(statistic))
        return false;
    *estimate = of_statistic(statistic, evidence, arena);
    estimate->activity = is_idle ? IDLE : ACTIVE;
    return isfinite(estimate->value.hi);
}

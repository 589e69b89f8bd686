#include "daemon/query/figures.h"

#include "daemon/stats/distinct.h"
#include "daemon/stats/quantile.h"

bool detail_init(struct detail *detail, const Welford__Query *query, struct error *error)
{
    static const double usual[] = {QUANTILES_DEFAULT};
    *detail = (struct detail){.has_histogram = query->histogram};
    const double *quantiles = query->n_quantiles ? query->quantiles : usual;
    for (size_t i = 0; i < (query->n_quantiles ? query->n_quantiles : LENGTH(usual)); i++) {
        if (!(quantiles[i] >= 0 && quantiles[i] <= 1))
            return error_set(error, REASON(BAD_REQUEST), "a quantile must be from 0 to 1, not %g",
                             quantiles[i]);
        if (!quantiles_add(&detail->quantiles, fabs(quantiles[i]), error)) /* not -0 */
            return false;
    }
    return true;
}

static double within(double value, const struct moments *moments)
{
    return fmax(moments->min, fmin(value, moments->max));
}

static Welford__Histogram *describe_bins(const struct histogram *histogram,
                                         const struct moments *moments, struct arena *arena)
{
    Welford__Histogram *bins = arena_message(arena, &welford__histogram__descriptor);
    size_t count = bins->n_lows = bins->n_highs = bins->n_counts = histogram->count;
    bins->lows = ARENA_ARRAY(arena, double, count);
    bins->highs = ARENA_ARRAY(arena, double, count);
    bins->counts = arena_copy(arena, histogram->weights, count * sizeof(double));
    for (size_t i = 0; i < count; i++) {
        struct range range = histogram_range(histogram, i);
        bins->lows[i] = within(range.low, moments);
        bins->highs[i] = within(range.high, moments);
    }
    if (histogram_coverage(histogram, moments) == 1) { /* an edge may be BIN_EDGE_ERROR out */
        if (!isnan(moments_min(moments)))
            bins->lows[0] = moments->min;
        if (!isnan(moments_max(moments)))
            bins->highs[count - 1] = moments->max;
    }
    return bins;
}

static void describe_samples(Welford__Figures *figures, const struct group *group,
                             const struct detail *detail, struct arena *arena)
{
    struct histogram histogram;
    histogram_read(&histogram, sketch_view(&group->sketch));
    size_t count = figures->n_quantiles = figures->n_values = detail->quantiles.count;
    figures->quantiles = arena_copy(arena, detail->quantiles.items, count * sizeof(double));
    figures->values = ARENA_ARRAY(arena, double, count);
    histogram_quantiles(&histogram, &group->moments, detail->quantiles.items, count,
                        figures->values);
    figures->quantiles_covered = histogram_coverage(&histogram, &group->moments);
    figures->quantiles_error = histogram_error(&histogram);
    if (detail->has_histogram)
        figures->histogram = describe_bins(&histogram, &group->moments, arena);
}

Welford__Figures *figures_describe(const struct group *group, const struct detail *detail,
                                   int64_t span_ms, struct arena *arena)
{
    Welford__Figures *figures = arena_message(arena, &welford__figures__descriptor);
    double seconds = span_ms > 0 ? (double)span_ms / 1000 : NAN;
    figures->rate = group->moments.sum.hi / seconds;
    figures->count_rate = group->moments.count.hi / seconds;
    figures->last_sum = group->last_sum.hi;
    figures->distinct = NAN;
    struct text sketch = sketch_view(&group->sketch);
    if (sketch_is_set(sketch))
        figures->distinct = distinct_count(sketch);
    else if (sketch.size > 0)
        describe_samples(figures, group, detail, arena);
    return figures;
}

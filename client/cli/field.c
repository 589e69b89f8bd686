#include "client/cli/field.h"

#include <math.h>

#include "proto/spread.h"

const char *const field_names[FIELD_END] = {
    [FIELD_COUNT] = "count",
    [FIELD_SUM] = "sum",
    [FIELD_MEAN] = "mean",
    [FIELD_VARIANCE] = "variance",
    [FIELD_STDDEV] = "stddev",
    [FIELD_SAMPLE_VARIANCE] = "sample_variance",
    [FIELD_SAMPLE_STDDEV] = "sample_stddev",
    [FIELD_M2] = "m2",
    [FIELD_MIN] = "min",
    [FIELD_MAX] = "max",
    [FIELD_LAST] = "last",
};

double field_value(const Welford__Statistics *series, enum field field)
{
    struct spread spread = spread_of(series->count, series->m2);
    const double values[FIELD_END] = {
        [FIELD_COUNT] = series->count,
        [FIELD_SUM] = series->sum,
        [FIELD_MEAN] = series->mean,
        [FIELD_VARIANCE] = spread.variance,
        [FIELD_STDDEV] = spread.stddev,
        [FIELD_SAMPLE_VARIANCE] = spread.sample_variance,
        [FIELD_SAMPLE_STDDEV] = spread.sample_stddev,
        [FIELD_M2] = series->m2,
        [FIELD_MIN] = series->min,
        [FIELD_MAX] = series->max,
        [FIELD_LAST] = series->last,
    };
    return values[field];
}

const char *field_figure(const Welford__Statistics *series, enum field field, char out[FIGURE_SIZE])
{
    double value = field_value(series, field);
    switch (field) {
    case FIELD_COUNT:
        return figure_within(value, 1, out);
    case FIELD_MEAN:
    case FIELD_MIN:
    case FIELD_MAX:
    case FIELD_LAST:
        return figure_within(value, field_value(series, FIELD_STDDEV), out);
    default:
        return figure_plain(value, out);
    }
}

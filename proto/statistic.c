#include "proto/statistic.h"

#include <stdio.h>
#include <strings.h>

#include "proto/number.h"
#include "proto/spread.h"

static const char *const names[STATISTIC_QUANTILE] = {
    [STATISTIC_COUNT] = "count",
    [STATISTIC_SUM] = "sum",
    [STATISTIC_MEAN] = "mean",
    [STATISTIC_VARIANCE] = "variance",
    [STATISTIC_STDDEV] = "stddev",
    [STATISTIC_SAMPLE_VARIANCE] = "sample_variance",
    [STATISTIC_SAMPLE_STDDEV] = "sample_stddev",
    [STATISTIC_M2] = "m2",
    [STATISTIC_MIN] = "min",
    [STATISTIC_MAX] = "max",
    [STATISTIC_LAST] = "last",
    [STATISTIC_RATE] = "rate",
    [STATISTIC_COUNT_RATE] = "count_rate",
    [STATISTIC_LAST_SUM] = "last_sum",
    [STATISTIC_DISTINCT] = "distinct",
};

#define PERCENT_MAX_BYTES 15

/* The decimal point is moved in the text, since 99.9 / 100 is not the double nearest to 0.999. */
static bool parse_percentile(struct text name, double *quantile)
{
    if (!(text_opens_with(name, "p") || text_opens_with(name, "P")) ||
        name.size > 1 + PERCENT_MAX_BYTES)
        return false;
    char number[NUMBER_TEXT_SIZE];
    int size = snprintf(number, sizeof number, "%.*se-2", (int)name.size - 1, name.data + 1);
    return strspn(number, "0123456789.") == name.size - 1 &&
           number_parse(number, (size_t)size, quantile) && *quantile <= 1;
}

bool statistic_parse(struct text name, struct statistic *statistic, struct error *error)
{
    *statistic = (struct statistic){0};
    while (statistic->kind < STATISTIC_QUANTILE &&
           !(name.size == strlen(names[statistic->kind]) &&
             strncasecmp(name.data, names[statistic->kind], name.size) == 0))
        statistic->kind++;
    if (statistic->kind < STATISTIC_QUANTILE || parse_percentile(name, &statistic->quantile))
        return true;
    char known[256], *end = known;
    for (size_t i = 0; i < STATISTIC_QUANTILE; i++)
        end = stpcpy(stpcpy(end, names[i]), ", ");
    return error_set(error, REASON(BAD_REQUEST),
                     "\"%s\" is not one of %sor a percentile such as p50 or p99.9",
                     TEXT_EXCERPT(name), known);
}

const char *statistic_name(struct statistic statistic, char out[STATISTIC_NAME_SIZE])
{
    if (statistic.kind == STATISTIC_QUANTILE)
        snprintf(out, STATISTIC_NAME_SIZE, "p%.14g", 100 * statistic.quantile);
    else
        snprintf(out, STATISTIC_NAME_SIZE, "%s", names[statistic.kind]);
    return out;
}

bool quantiles_add(struct quantiles *quantiles, double quantile, struct error *error)
{
    double *at = quantiles->items, *end = at + quantiles->count;
    while (at < end && *at < quantile)
        at++;
    if (at < end && *at == quantile)
        return true;
    if (quantiles->count == QUANTILES_MAX)
        return error_set(error, REASON(BAD_REQUEST),
                         "there are more than the limit of %d quantiles", QUANTILES_MAX);
    memmove(at + 1, at, (size_t)(end - at) * sizeof *at);
    *at = quantile;
    quantiles->count++;
    return true;
}

bool quantiles_add_text(struct quantiles *quantiles, struct text text, struct error *error)
{
    double number;
    if (parse_percentile(text, &number))
        return quantiles_add(quantiles, number, error);
    bool is_number = number_parse(text.data, text.size, &number);
    if (is_number && number >= 0 && number <= 1)
        return quantiles_add(quantiles, fabs(number), error); /* -0 would be a key of its own */
    if (is_number && number > 1 && number <= 100)
        return error_set(error, REASON(BAD_REQUEST), "\"%s\" is above 1; write p%.14g or %.14g",
                         TEXT_EXCERPT(text), number, number / 100);
    return error_set(error, REASON(BAD_REQUEST),
                     "\"%s\" is not a quantile from 0 to 1, such as 0.999, or a percentile from p0 "
                     "to p100, such as p99.9",
                     TEXT_EXCERPT(text));
}

static double quantile_of(const Welford__Figures *figures, double quantile)
{
    for (size_t i = 0; figures && i < figures->n_quantiles && i < figures->n_values; i++)
        if (figures->quantiles[i] == quantile)
            return figures->values[i];
    return NAN;
}

Welford__Statistics statistics_of_bucket(const Welford__Bucket *bucket)
{
    return (Welford__Statistics){.count = bucket->count,
                                 .sum = bucket->figures ? bucket->sum : NAN,
                                 .mean = bucket->mean,
                                 .m2 = bucket->m2,
                                 .min = bucket->min,
                                 .max = bucket->max,
                                 .last = NAN,
                                 .figures = bucket->figures};
}

double statistic_of(const Welford__Statistics *series, struct statistic statistic)
{
    const Welford__Figures *figures = series->figures;
    struct spread spread = spread_of(series->count, series->m2);
    const double values[] = {
        [STATISTIC_COUNT] = series->count,
        [STATISTIC_SUM] = series->sum,
        [STATISTIC_MEAN] = series->mean,
        [STATISTIC_VARIANCE] = spread.variance,
        [STATISTIC_STDDEV] = spread.stddev,
        [STATISTIC_SAMPLE_VARIANCE] = spread.sample_variance,
        [STATISTIC_SAMPLE_STDDEV] = spread.sample_stddev,
        [STATISTIC_M2] = series->m2,
        [STATISTIC_MIN] = series->min,
        [STATISTIC_MAX] = series->max,
        [STATISTIC_LAST] = series->last,
        [STATISTIC_RATE] = figures ? figures->rate : NAN,
        [STATISTIC_COUNT_RATE] = figures ? figures->count_rate : NAN,
        [STATISTIC_LAST_SUM] = figures ? figures->last_sum : NAN,
        [STATISTIC_DISTINCT] = figures ? figures->distinct : NAN,
        [STATISTIC_QUANTILE] = quantile_of(figures, statistic.quantile),
    };
    return values[statistic.kind];
}

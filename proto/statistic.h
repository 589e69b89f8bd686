/* The statistics of a series by name, as `compare --stat` and `wait --until` take them. The names
 * are those of the JSON form, with p50, p99.9 and the like for quantiles. */
#pragma once

#include <math.h>

#include "proto/error.h"
#include "proto/text.h"

/* A query asks for at most this many quantiles. */
#define QUANTILES_MAX 32
#define QUANTILES_DEFAULT 0.5, 0.9, 0.99

#define STATISTIC_NAME_SIZE 40

enum statistic_kind {
    STATISTIC_COUNT,
    STATISTIC_SUM,
    STATISTIC_MEAN,
    STATISTIC_VARIANCE,
    STATISTIC_STDDEV,
    STATISTIC_SAMPLE_VARIANCE,
    STATISTIC_SAMPLE_STDDEV,
    STATISTIC_M2,
    STATISTIC_MIN,
    STATISTIC_MAX,
    STATISTIC_LAST,
    STATISTIC_RATE,
    STATISTIC_COUNT_RATE,
    STATISTIC_LAST_SUM,
    STATISTIC_DISTINCT,
    STATISTIC_QUANTILE,
};

struct statistic {
    enum statistic_kind kind;
    double quantile; /* from 0 to 1, for STATISTIC_QUANTILE */
};

/* For example STATISTIC(MEAN). */
#define STATISTIC(name) ((struct statistic){.kind = STATISTIC_##name})

/* Takes capitals too, as the command's tables have them. */
bool statistic_parse(struct text name, struct statistic *statistic, struct error *error);

/* Writes the name that statistic_parse reads. Returns `out`. */
const char *statistic_name(struct statistic statistic, char out[STATISTIC_NAME_SIZE]);

struct quantiles {
    double items[QUANTILES_MAX]; /* in rising order, and each once */
    size_t count;
};

/* Adding a quantile that is there already changes nothing. Fails if the list is full. */
bool quantiles_add(struct quantiles *quantiles, double quantile, struct error *error);

/* Adds a quantile that is written as 0.999 or as p99.9. */
bool quantiles_add_text(struct quantiles *quantiles, struct text text, struct error *error);

/* Whether the statistic comes from a sketch, which Query.skip_sketches leaves out. */
static inline bool statistic_needs_sketch(struct statistic statistic)
{
    return statistic.kind == STATISTIC_QUANTILE || statistic.kind == STATISTIC_DISTINCT;
}

/* The quantiles of samples that Welford itself has counted are within this, but for very wide data.
 */
#define QUANTILES_USUAL_ERROR 0.006

/* It is false if the lists of a faulty reply differ in length. `figures` may be NULL. */
static inline bool figures_have_quantiles(const Welford__Figures *figures)
{
    return figures && figures->n_values > 0 && figures->n_values == figures->n_quantiles;
}

/* These two are NaN with no quantiles. */
static inline double figures_covered(const Welford__Figures *figures)
{
    return figures_have_quantiles(figures) ? figures->quantiles_covered : NAN;
}

static inline double figures_error(const Welford__Figures *figures)
{
    return figures_have_quantiles(figures) ? figures->quantiles_error : NAN;
}

/* The number of a histogram's buckets. It is 0 if the lists of a faulty reply differ in length. */
static inline size_t histogram_size(const Welford__Histogram *histogram)
{
    size_t size = histogram->n_counts;
    return histogram->n_lows == size && histogram->n_highs == size ? size : 0;
}

/* A 0.1.0 node names none, and compares means. `comparison` may be NULL. */
static inline bool comparison_names_statistic(const Welford__Comparison *comparison)
{
    return comparison && comparison->stat && *comparison->stat;
}

/* A bucket in the form of a series, for statistic_of. It points to the bucket's figures. */
Welford__Statistics statistics_of_bucket(const Welford__Bucket *bucket);

/* Returns NaN if the series has no such figure, as with a quantile that its query did not ask
 * for. */
double statistic_of(const Welford__Statistics *series, struct statistic statistic);

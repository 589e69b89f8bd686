/* Prometheus' text format. docs/prometheus.md gives the mapping from tags to labels. */
#pragma once

#include "daemon/http/exchange.h"

#define EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* The families of the cluster's series, in the order of a scrape. Each is exposed as welford_NAME.
 */
enum family {
    FAMILY_COUNT,
    FAMILY_SUM,
    FAMILY_MEAN,
    FAMILY_VARIANCE,
    FAMILY_STDDEV,
    FAMILY_MIN,
    FAMILY_MAX,
    FAMILY_LAST,
    FAMILY_RATE,
    FAMILY_COUNT_RATE,
    FAMILY_LAST_SUM,
    FAMILY_DISTINCT,
    FAMILY_QUANTILE,
    FAMILY_QUANTILES_COVERED,
    FAMILY_QUANTILES_ERROR,
    FAMILY_VALUE,
    FAMILY_SCORE,
    FAMILY_ODD,
    FAMILY_END,
};

/* Sets of families, with a bit for each. */
#define FAMILIES_ALL ((1u << FAMILY_END) - 1)
#define FAMILIES_OF_QUANTILES                                                                      \
    (1u << FAMILY_QUANTILE | 1u << FAMILY_QUANTILES_COVERED | 1u << FAMILY_QUANTILES_ERROR)
#define FAMILIES_OF_SKETCHES (1u << FAMILY_DISTINCT | FAMILIES_OF_QUANTILES)
#define FAMILIES_OF_COMPARISON (1u << FAMILY_VALUE | 1u << FAMILY_SCORE | 1u << FAMILY_ODD)

const char *family_name(enum family family);

/* Names are given without "welford_". */
void exposition_put_family(struct exchange *out, const char *name, const char *type,
                           const char *help);
/* `labels` holds a name and a value in turn, and ends in NULL. */
void exposition_put_sample(struct exchange *out, const char *name, const char *const *labels,
                           double value);
/* Writes a gauge's family and its only sample, which has no labels. */
void exposition_put_gauge(struct exchange *out, const char *name, const char *help, double value);

void exposition_open_family(struct exchange *out, enum family family);
/* Writes a series' samples in one family. A figure that the series lacks has no sample. */
void exposition_put_series(struct exchange *out, enum family family,
                           const Welford__Statistics *series);

/* The statistics of a series by name, as `compare --stat` and `wait --until` take them. The names
 * are those of the JSON form, with p50, p99.9 and the like for quantiles. */
#pragma once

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

bool statistic_parse(struct text name, struct statistic *statistic, struct error *error);

/* Writes the name that statistic_parse reads. Returns `out`. */
const char *statistic_name(struct statistic statistic, char out[STATISTIC_NAME_SIZE]);

/* Returns NaN if the series has no such figure, as with a quantile that its query did not ask
 * for. */
double statistic_of(const Welford__Statistics *series, struct statistic statistic);

/* Prometheus' text format. docs/prometheus.md gives the mapping from tags to labels. */
#pragma once

#include "daemon/http/exchange.h"

#define EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Each statistic is exposed as the metric family welford_NAME. */
enum statistic {
    STATISTIC_SAMPLES,
    STATISTIC_SUM,
    STATISTIC_MEAN,
    STATISTIC_VARIANCE,
    STATISTIC_STDDEV,
    STATISTIC_MIN,
    STATISTIC_MAX,
    STATISTIC_LAST,
    STATISTIC_SCORE, /* these two need a comparison */
    STATISTIC_ODD,
    STATISTIC_COUNT,
};

const char *statistic_name(enum statistic statistic);

/* Names are given without "welford_". */
void exposition_put_family(struct exchange *out, const char *name, const char *type,
                           const char *help);
/* `labels` holds a name and a value in turn, and ends in NULL. */
void exposition_put_sample(struct exchange *out, const char *name, const char *const *labels,
                           double value);
/* Writes a gauge's family and its only sample, which has no labels. */
void exposition_put_gauge(struct exchange *out, const char *name, const char *help, double value);

void exposition_put_statistic_family(struct exchange *out, enum statistic statistic);
/* Writes one statistic of a series as a sample. Writes nothing if that statistic is NaN. */
void exposition_put_statistic(struct exchange *out, enum statistic statistic,
                              const Welford__Statistics *series);

/* What people read of a series' statistics, and why one may be missing. Pure. */
#pragma once

#include <stdio.h>

#include "client/cli/figure.h"
#include "proto/key.h"
#include "proto/statistic.h"

#define LABEL_SIZE (KEY_MAX_BYTES + 2)

/* What a series measures, by its tag metric_type. Timings and native pushes are plain values. */
enum series_type {
    TYPE_VALUES,
    TYPE_COUNTER,
    TYPE_GAUGE,
    TYPE_SET,
    TYPE_END
};

enum series_type field_type(const Welford__Statistics *series);

/* Writes the series' name and tags as name{k=v,k=v}. Returns `out`. */
const char *field_label(const Welford__Statistics *series, char out[LABEL_SIZE]);

/* Formats a statistic for a table. Returns `out`. */
const char *field_figure(const Welford__Statistics *series, struct statistic statistic,
                         char out[FIGURE_SIZE]);

static inline bool field_has_sketch(const Welford__Statistics *series)
{
    return series->figures && series->figures->n_values > 0;
}

/* Whether the series has quantiles that are of only some of its samples. */
static inline bool field_is_partial(const Welford__Statistics *series)
{
    return field_has_sketch(series) && series->figures->quantiles_covered < 1;
}

/* Whether a sender's histogram is among the series' samples. */
static inline bool field_is_of_histograms(const Welford__Statistics *series)
{
    return isnan(series->m2);
}

static inline bool field_is_coarse(const Welford__Statistics *series)
{
    return figures_error(series->figures) > QUANTILES_USUAL_ERROR;
}

/* Prints a line that gives the relative error of coarse quantiles. */
void field_note_error(FILE *out, double error);

/* Says why a statistic of this series is NaN, in words that can follow a colon. */
const char *field_why_missing(const Welford__Statistics *series, struct statistic statistic);

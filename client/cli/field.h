/* The figures of a series, under the names that they have in JSON. Pure. */
#pragma once

#include "client/cli/figure.h"
#include "proto/error.h"

enum field {
    FIELD_COUNT,
    FIELD_SUM,
    FIELD_MEAN,
    FIELD_VARIANCE,
    FIELD_STDDEV,
    FIELD_SAMPLE_VARIANCE,
    FIELD_SAMPLE_STDDEV,
    FIELD_M2,
    FIELD_MIN,
    FIELD_MAX,
    FIELD_LAST,
    FIELD_END,
};

extern const char *const field_names[FIELD_END];

/* Returns NaN if the field is not defined for the series. */
double field_value(const Welford__Statistics *series, enum field field);

/* Formats a field for a table that people read. Returns `out`. */
const char *field_figure(const Welford__Statistics *series, enum field field,
                         char out[FIGURE_SIZE]);

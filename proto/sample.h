/* The limits on values, weights and summaries. Within them no sample can overflow M2. */
#pragma once

#include <math.h>

#include "proto/error.h"

#define VALUE_MAX 1e100
#define WEIGHT_MAX 1e15
#define VARIANCE_MAX 1e200

/* Whether the value is within the limit. A NaN is not. */
static inline bool value_is_valid(double value)
{
    return fabs(value) <= VALUE_MAX;
}

bool value_check(double value, struct error *error);
bool weight_check(double weight, struct error *error);
bool summary_check(const Welford__Summary *summary, struct error *error);

/* A comparison's minimum effect: a share of the median, which people write as 1% or 0.01. */
#pragma once

#include <math.h>

#include "proto/error.h"
#include "proto/text.h"

#define EFFECT_DEFAULT 0.01

static inline bool effect_is_valid(double effect)
{
    return isfinite(effect) && effect >= 0;
}

/* Sets the minimum effect of `compare`. A bare number must be under 1, because 5 more likely means
 * 5% than 500%. */
bool effect_parse(struct text text, Welford__Compare *compare, struct error *error);

#include "proto/sample.h"

bool value_check(double value, struct error *error)
{
    if (!isfinite(value))
        return error_set(error, REASON(NOT_FINITE), "%s is not a finite number",
                         isnan(value) ? "NaN" : "infinity");
    if (!value_is_valid(value))
        return error_set(error, REASON(VALUE_TOO_LARGE), "%g is past the limit of 1e100 on a value",
                         value);
    return true;
}

static bool weight_is_valid(double weight)
{
    return weight > 0 && weight <= WEIGHT_MAX;
}

bool weight_check(double weight, struct error *error)
{
    return weight_is_valid(weight) ||
           error_set(error, REASON(BAD_WEIGHT), "a weight must be above 0 and at most 1e15, not %g",
                     weight);
}

bool summary_check(const Welford__Summary *summary, struct error *error)
{
    bool has_min = summary->has_min_case != 0, has_max = summary->has_max_case != 0;
    if (!weight_is_valid(summary->count))
        return error_set(error, REASON(BAD_SUMMARY),
                         "a summary's count must be above 0 and at most 1e15, not %g",
                         summary->count);
    if (!value_check(summary->mean, error))
        return error_wrap(error, "a summary's mean");
    if (!(summary->m2 >= 0 && summary->m2 <= summary->count * VARIANCE_MAX))
        return error_set(error, REASON(BAD_SUMMARY),
                         "a summary's M2 must be from 0 to its count x 1e200, not %g", summary->m2);
    if (has_min && !value_check(summary->min, error))
        return error_wrap(error, "a summary's min");
    if (has_max && !value_check(summary->max, error))
        return error_wrap(error, "a summary's max");
    if (has_min && has_max && summary->min > summary->max)
        return error_set(error, REASON(BAD_SUMMARY), "a summary's min, %g, is above its max, %g",
                         summary->min, summary->max);
    return true;
}

#include "proto/effect.h"

#include "proto/number.h"

bool effect_parse(struct text text, Welford__Compare *compare, struct error *error)
{
    bool is_percent = text.size > 0 && text.data[text.size - 1] == '%';
    double number;
    if (!number_parse(text.data, text.size - is_percent, &number) || !effect_is_valid(number) ||
        (!is_percent && number >= 1))
        return error_set(error, REASON(BAD_REQUEST),
                         "\"%s\" is not a percentage such as 5%%, or a share under 1 such as 0.05",
                         TEXT_EXCERPT(text));
    compare->has_min_effect_case = WELFORD__COMPARE__HAS_MIN_EFFECT_MIN_EFFECT;
    compare->min_effect = is_percent ? number / 100 : number;
    return true;
}

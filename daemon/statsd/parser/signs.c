#include "daemon/statsd/parser/signs.h"

#define SIGNS(name) PIECE__READINGS__SIGNS__##name

bool gauge_updates_are_pair(struct gauge_update first, struct gauge_update second,
                            enum gauge_signs signs)
{
    /* Datadog's clients send no pairs: their 0 is a reading that shares a datagram with the next.
     */
    if (signs == GAUGE_SIGNS_ABSOLUTE || (signs == GAUGE_SIGNS_AUTO && first.is_datadog))
        return false;
    return first.value == 0 && !first.has_sign && signbit(second.value);
}

bool reading_is_changed_by(const struct gauge_reading *reading, struct gauge_update update,
                           enum gauge_signs signs)
{
    if (!update.has_sign || update.is_pair || signs == GAUGE_SIGNS_ABSOLUTE)
        return false;
    if (signs == GAUGE_SIGNS_DELTA || !signbit(update.value) || reading->signs == SIGNS(RELATIVE))
        return true;
    /* A sender that only ever lowers a gauge is less likely than one whose values are negative. */
    return !update.is_datadog && reading->signs != SIGNS(ONLY_MINUSES);
}

void reading_learn(struct gauge_reading *reading, struct gauge_update update)
{
    if (update.is_pair || (update.has_sign && !signbit(update.value)))
        reading->signs = SIGNS(RELATIVE);
    else if (!update.has_sign && reading->signs == SIGNS(ONLY_MINUSES))
        reading->signs = SIGNS(MIXED);
}

#include "daemon/ingest/statsd_signs.h"

#define SIGNS(name) PIECE__READINGS__SIGNS__##name

bool reading_is_changed_by(const struct gauge_reading *reading, struct gauge_update update,
                           enum gauge_signs signs)
{
    if (!update.has_sign || update.is_pair || signs == GAUGE_SIGNS_ABSOLUTE)
        return false;
    if (signs == GAUGE_SIGNS_DELTA || !signbit(update.value) || reading->signs == SIGNS(RELATIVE))
        return true;
    /* A sender that only ever lowers a gauge is less likely than one whose values are negative. */
    return !update.is_dogstatsd && reading->signs != SIGNS(ONLY_MINUSES);
}

void reading_learn(struct gauge_reading *reading, struct gauge_update update)
{
    if (update.is_pair || (update.has_sign && !signbit(update.value)))
        reading->signs = SIGNS(RELATIVE);
    else if (!update.has_sign && reading->signs == SIGNS(ONLY_MINUSES))
        reading->signs = SIGNS(MIXED);
}

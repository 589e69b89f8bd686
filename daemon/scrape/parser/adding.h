/* Gives a scrape's points to a feed in slices, so that a large scrape holds up no sender. */
#pragma once

#include "daemon/scrape/parser/points.h"

#define POINTS_A_SLICE 512

/* Adds the slice that starts at `from`, and returns its end. The first slice also gives the
 * refusals to the feed's intake. */
size_t points_add(const struct points *points, size_t from, struct feed *feed);

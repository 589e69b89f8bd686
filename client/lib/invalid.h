/* Tells the cluster of the NaNs, infinities and values past the limit that a push refuses, as the
 * counter NAME.invalid. Their counts add up here, one for each counter, until the buffer is next
 * sealed and the window has space. They then go in a batch of their own, which holds no sample, so
 * that the handle's counts of samples stay those of its caller. */
#pragma once

#include "client/lib/buffer.h"

#define INVALID_MAX_COUNTERS 16384
_Static_assert(INVALID_MAX_COUNTERS <= BUFFER_MAX_STAGED, "all reports fit one batch");
_Static_assert(INVALID_MAX_COUNTERS <= UINT16_MAX, "a slot can hold its place among the reports");

struct invalid {
    struct reports {
        welford_series counters[INVALID_MAX_COUNTERS]; /* held open */
        double counts[INVALID_MAX_COUNTERS];
    } * reports; /* NULL until the first invalid value */
    uint32_t size;
    uint64_t values; /* the sum of the counts */
};

/* Reports `count` values that were meant for `series`, which is open. Keeps the handle's error. */
void invalid_report(welford *handle, welford_series series, uint64_t count);

/* Reports each invalid value of a table whose series and shape are checked. */
void invalid_report_grid(welford *handle, const struct grid *grid);

/* Moves the reports to the window, which must have a batch reserved. The buffer must be empty. */
void invalid_seal(welford *handle);

/* What the calls that push share. Each check sets the handle's error when it fails. */
#pragma once

#include "client/lib/handle.h"

/* Counts `count` samples as refused, for the reason in the handle's error. Returns `status`. */
welford_status push_refuse(welford *handle, welford_status status, size_t count);

/* Like push_refuse, for a push whose invalid values have been given to invalid_report. It also
 * sends the buffer and the reports if they are due. */
welford_status push_refuse_values(welford *handle, size_t count);

bool push_one_series_check(welford *handle, welford_series series);
bool push_array_check(welford *handle, const void *array, size_t count);
bool push_series_check(welford *handle, const welford_series *series, size_t count);

/* Checks a table's shape and series, and not its values. */
bool push_grid_check(welford *handle, const struct grid *grid);

/* `width` is the size of a value: 4 or 8. */
bool push_values_are_valid(const void *values, size_t width, size_t count);

static inline size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* How many parts of at most `most` make up `whole`. */
static inline size_t parts(size_t whole, size_t most)
{
    return (whole + most - 1) / most;
}

/* Pushes a checked table of one column as the plain samples of its series. */
welford_status push_one_column(welford *handle, const struct grid *grid);

/* A push that seals the buffer as it goes. It reserves all its batches before it adds anything, so
 * that it is taken whole; if it may block, it reserves them a piece at a time. */
struct plan {
    size_t samples;           /* not yet in the buffer */
    size_t batches, reserved; /* the most seals to come, and how many are reserved */
};

/* Begins a plan for `batches` seals. */
welford_status push_plan_batches(welford *handle, struct plan *plan, size_t batches);

/* Begins a plan for `bytes` of runs or summaries. It reserves nothing if they fit in the buffer
 * with `overhead` bytes to spare. */
welford_status push_plan(welford *handle, struct plan *plan, size_t bytes, size_t overhead);

/* Seals the buffer and sends what it can. */
welford_status push_next_batch(welford *handle, struct plan *plan);

/* Ends a push that was accepted: sends the buffer if it is due, and returns WELFORD_OK. */
welford_status push_finish(welford *handle);

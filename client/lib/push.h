/* What the calls that push share. Each check sets the handle's error when it fails. */
#pragma once

#include "client/lib/handle.h"

/* Counts `count` samples under the refusal that the handle's error describes, and is `status`. */
welford_status push_refuse(welford *handle, welford_status status, size_t count);

bool push_array_check(welford *handle, const void *array, size_t count);
bool push_series_check(welford *handle, const welford_series *series, size_t count);

/* `width` is the size of a value: 4 or 8. */
bool push_values_are_valid(const void *values, size_t width, size_t count);

static inline double value_at(const void *values, size_t width, size_t index)
{
    return width == sizeof(double) ? ((const double *)values)[index]
                                   : ((const float *)values)[index];
}

/* Finds room to seal the buffer `batches` times, for a push of `samples`. */
welford_status push_reserve(welford *handle, size_t batches, size_t samples);

/* The most batches that a push reserves at once, if it may block. */
static inline size_t push_piece_batches(const welford *handle)
{
    return handle->window.max_bytes / 4 / BATCH_MAX_BYTES;
}

/* Ends a push that was accepted. */
welford_status push_finish(welford *handle);

/* The calls that take series and samples: they check them, reserve space, and fill the buffer. */
#include "client/lib/push.h"

#include <float.h>

#include "client/lib/clock.h"
#include "client/lib/tags.h"
#include "proto/sample.h"

#define WINDOW_GROWN_MAX_BYTES ((size_t)1 << 30)

/* The bytes of runs or summaries that a batch is sure to hold. The margin is for a last item that
 * does not fit, and for a first item that repeats the header of a run and its column's id. */
#define BATCH_USABLE_BYTES (BUFFER_BYTES - 2 * SUMMARY_MAX_BYTES)

__attribute__((cold)) welford_status push_refuse(welford *handle, welford_status status,
                                                 size_t count)
{
    char name[REASON_NAME_SIZE];
    const char *reason = status == WELFORD_INVALID     ? reason_name(handle->error.reason, name)
                         : status == WELFORD_NO_MEMORY ? "no_memory"
                                                       : "window_full";
    handle->tally.refused_by_library += count;
    tally_refusal(&handle->tally, reason, handle->error.text, count);
    return status;
}

__attribute__((cold)) welford_status push_refuse_values(welford *handle, size_t count)
{
    push_finish(handle);
    return push_refuse(handle, WELFORD_INVALID, count);
}

bool push_one_series_check(welford *handle, welford_series series)
{
    return registry_has(&handle->registry, series) ||
           error_set(&handle->error, REASON(BAD_REQUEST), "the series %u is not open", series);
}

bool push_array_check(welford *handle, const void *array, size_t count)
{
    return array || count == 0 ||
           error_set(&handle->error, REASON(BAD_REQUEST), "the array is NULL");
}

/* Waits for `goal` for as long as a push may block. A push that may not block reads
 * acknowledgements at most once in a tick of the clock, so that a refusal stays cheap. */
static welford_status wait_for_space(welford *handle, handle_goal_fn *goal, void *context)
{
    welford_status status;
    if (handle->block_ms != 0) {
        status = handle_wait(handle, goal, context, handle->block_ms);
    } else {
        status = goal(handle, context);
        if (status == WELFORD_FULL && clock_coarse_ms() != handle->full_ms) {
            handle->full_ms = clock_coarse_ms();
            route_step(&handle->route);
            status = goal(handle, context);
        }
    }
    if (status == WELFORD_NO_MEMORY)
        return handle_fail_for_memory(handle);
    if (status != WELFORD_FULL && status != WELFORD_TIMED_OUT)
        return status;
    handle_explain(handle, REASON(OVERLOADED), "the window is full");
    return WELFORD_FULL;
}

static welford_status has_batches(welford *handle, void *context)
{
    size_t count = *(size_t *)context;
    if (!window_can_hold(&handle->window, count))
        return WELFORD_FULL;
    return window_reserve(&handle->window, count) ? WELFORD_OK : WELFORD_NO_MEMORY;
}

/* Reserves space in the window to seal the buffer `batches` times, for a push of `samples`. The
 * default window grows to hold four such pushes, so that the next push fits while this one is on
 * its way. */
static welford_status reserve(welford *handle, size_t batches, size_t samples)
{
    struct window *window = &handle->window;
    size_t most_bytes = handle->window_is_set ? window->max_bytes : WINDOW_GROWN_MAX_BYTES;
    if ((batches + 2) * BATCH_MAX_BYTES > most_bytes)
        return handle_fail(handle, WELFORD_FULL, REASON(OVERLOADED),
                           "%zu samples are more than the window of %zu bytes holds: push "
                           "fewer at once, widen it, or let pushes block",
                           samples, most_bytes);
    size_t wanted_bytes = least(4 * batches * BATCH_MAX_BYTES, most_bytes);
    if (window->max_bytes < wanted_bytes)
        window->max_bytes = wanted_bytes;
    return wait_for_space(handle, has_batches, &batches);
}

/* The most batches that a push reserves at once, if it may block. */
static size_t piece_batches(const welford *handle)
{
    return handle->window.max_bytes / 4 / BATCH_MAX_BYTES;
}

welford_status push_plan_batches(welford *handle, struct plan *plan, size_t batches)
{
    plan->batches = batches;
    plan->reserved = handle->block_ms == 0 ? batches : least(batches, piece_batches(handle));
    return reserve(handle, plan->reserved, plan->samples);
}

welford_status push_plan(welford *handle, struct plan *plan, size_t bytes, size_t overhead)
{
    if (bytes == 0 || bytes + overhead <= handle->buffer.free_bytes)
        return WELFORD_OK;
    return push_plan_batches(handle, plan, parts(bytes, BATCH_USABLE_BYTES));
}

welford_status push_next_batch(welford *handle, struct plan *plan)
{
    if (plan->reserved == 0) {
        welford_status status = push_plan_batches(handle, plan, plan->batches);
        if (status != WELFORD_OK)
            return status;
    }
    plan->batches--;
    plan->reserved--;
    buffer_seal(&handle->buffer);
    route_step(&handle->route);
    return WELFORD_OK;
}

welford_status push_finish(welford *handle)
{
    if (clock_coarse_ms() >= handle->due_ms)
        handle_send(handle);
    return WELFORD_OK;
}

/* ---- Series ---- */

struct opening {
    struct text key;
    welford_series *series;
};

static welford_status has_slot(welford *handle, void *context)
{
    const struct opening *opening = context;
    welford_status status = registry_open(&handle->registry, opening->key, handle->window.settled,
                                          handle_max_released_bytes(handle), opening->series);
    if (status != WELFORD_FULL)
        return status;
    /* The samples that still use the released series may be in the buffer. Seal it, so that they
     * can be acknowledged and their slots reused. */
    return handle_seal(handle) == WELFORD_NO_MEMORY ? WELFORD_NO_MEMORY : WELFORD_FULL;
}

welford_status welford_series_open(welford *handle, const char *name, const char *const *tags,
                                   welford_series *series)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    if (!series)
        return handle_fail(handle, WELFORD_INVALID, REASON(BAD_REQUEST), "`series` is NULL");
    *series = 0;
    struct tag split[KEY_MAX_TAGS + 1];
    struct key_buffer key;
    size_t count;
    if (!tags_split(tags, split, &count, &handle->error) ||
        !key_build(&key, text_of(name ? name : ""), split, count, &handle->error))
        return WELFORD_INVALID;

    struct opening opening = {key_text(&key), series};
    welford_status status = has_slot(handle, &opening);
    if (status == WELFORD_FULL && registry_is_exhausted(&handle->registry))
        return handle_fail(handle, WELFORD_FULL, REASON(SERIES_LIMIT),
                           "a handle can have %u series open: release some", CONNECTION_MAX_IDS);
    return status == WELFORD_OK ? status : wait_for_space(handle, has_slot, &opening);
}

welford_status welford_series_release(welford *handle, welford_series series)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    if (!push_one_series_check(handle, series))
        return WELFORD_INVALID;
    registry_release(&handle->registry, series);
    return WELFORD_OK;
}

/* ---- Samples ---- */

/* Samples that have been checked. They are one run if `series` is NULL, and otherwise each has its
 * own series. */
struct samples {
    struct run run;
    const welford_series *series;
    const uint8_t *values;
    size_t count;
    size_t stride; /* values from one sample to the next; above 1 only for a run */
};

static size_t capacity_for(const welford *handle, const struct samples *samples)
{
    return samples->series ? buffer_stage_capacity(&handle->buffer)
                           : buffer_run_capacity(&handle->buffer, &samples->run);
}

/* Moves up to `count` samples into the buffer, and returns how many. */
static size_t take(welford *handle, struct samples *samples, size_t count)
{
    size_t capacity = capacity_for(handle, samples);
    count = count < capacity ? count : capacity;
    if (samples->series) {
        buffer_stage_many(&handle->buffer, samples->series, (const double *)samples->values, count);
        samples->series += count;
    } else if (count > 0) {
        buffer_add_run(&handle->buffer, &samples->run, samples->values, count, samples->stride);
    }
    samples->count -= count;
    if (samples->count > 0) /* the caller's last row may end before a whole stride */
        samples->values += count * samples->stride * samples->run.width;
    return count;
}

/* Takes `count` of the samples, or none. `per_batch` of them fill an empty buffer. */
static welford_status push_piece(welford *handle, struct samples *samples, size_t count,
                                 size_t per_batch)
{
    size_t capacity = capacity_for(handle, samples);
    if (count > capacity) {
        size_t batches = parts(count - capacity, per_batch);
        welford_status status = reserve(handle, batches, count);
        if (status != WELFORD_OK)
            return status;
    }
    while ((count -= take(handle, samples, count)) > 0) {
        buffer_seal(&handle->buffer);
        route_step(&handle->route);
    }
    return WELFORD_OK;
}

static welford_status push_samples(welford *handle, struct samples samples)
{
    size_t per_batch = samples.series ? BUFFER_MAX_STAGED
                                      : (BUFFER_BYTES - RUN_HEADER_MAX_BYTES) / samples.run.width;
    size_t piece = handle->block_ms == 0 ? SIZE_MAX : piece_batches(handle) * per_batch;
    while (samples.count > 0) {
        welford_status status =
            push_piece(handle, &samples, least(samples.count, piece), per_batch);
        if (status != WELFORD_OK)
            return push_refuse(handle, status, samples.count);
    }
    return push_finish(handle);
}

welford_status push_one_column(welford *handle, const struct grid *grid)
{
    struct run run = {.id = series_id(*grid->series), .width = grid->width, .weight = 1};
    if (grid->rows >= RUN_MIN_SAMPLES || grid->rows > buffer_stage_capacity(&handle->buffer))
        return push_samples(handle,
                            (struct samples){run, NULL, grid->values, grid->rows, grid->stride});
    /* Staged, short arrays of one series join into a run that is worth folding. */
    for (size_t row = 0; row < grid->rows; row++)
        buffer_stage(&handle->buffer, run.id, grid_at(grid, row, 0));
    return push_finish(handle);
}

/* Whether every value is valid, in integer operations that vectorise on any CPU: the bits of a
 * magnitude past the limit, or of a NaN, are above the limit's, so the difference is negative. */
#define DEFINE_ALL_VALID(name, real, bits, limit)                                                  \
    static bool name(const real *values, size_t count)                                             \
    {                                                                                              \
        typedef bits lanes __attribute__((vector_size(16)));                                       \
        const size_t step = 2 * sizeof(lanes) / sizeof(real);                                      \
        const bits magnitude = (bits)-1 >> 1;                                                      \
        bits most, one, signs = 0;                                                                 \
        memcpy(&most, &(real){limit}, sizeof most);                                                \
        lanes pair[2], all = {0};                                                                  \
        for (; count >= step; count -= step, values += step) {                                     \
            memcpy(&pair[0], values, sizeof(lanes));                                               \
            memcpy(&pair[1], values + step / 2, sizeof(lanes));                                    \
            all |= (most - (pair[0] & magnitude)) | (most - (pair[1] & magnitude));                \
        }                                                                                          \
        for (size_t i = 0; i < step / 2; i++)                                                      \
            signs |= all[i];                                                                       \
        for (size_t i = 0; i < count; i++) {                                                       \
            memcpy(&one, values + i, sizeof one);                                                  \
            signs |= most - (one & magnitude);                                                     \
        }                                                                                          \
        return signs <= magnitude;                                                                 \
    }

DEFINE_ALL_VALID(all_valid_f64, double, uint64_t, VALUE_MAX)
DEFINE_ALL_VALID(all_valid_f32, float, uint32_t, FLT_MAX)

bool push_values_are_valid(const void *values, size_t width, size_t count)
{
    return width == sizeof(double) ? all_valid_f64(values, count) : all_valid_f32(values, count);
}

static bool values_check(welford *handle, const void *values, size_t width, size_t count)
{
    if (push_values_are_valid(values, width, count))
        return true;
    for (size_t i = 0; i < count; i++)
        if (!value_check(value_at(values, width, i), &handle->error))
            return count > 1 && error_wrap(&handle->error, "values[%zu]", i);
    return true;
}

welford_status welford_push(welford *handle, welford_series series, double value)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    if (!registry_has(&handle->registry, series) || !value_is_valid(value) ||
        handle->buffer.free_bytes < STAGED_SAMPLE_BYTES) {
        if (!push_one_series_check(handle, series))
            return push_refuse(handle, WELFORD_INVALID, 1);
        return welford_push_interleaved(handle, &(welford_series){series}, &(double){value}, 1);
    }
    buffer_stage(&handle->buffer, series_id(series), value);
    return push_finish(handle);
}

welford_status welford_push_weighted(welford *handle, welford_series series, double value,
                                     double weight)
{
    if (weight == 1 || !handle_is_usable(handle))
        return welford_push(handle, series, value);
    if (!push_one_series_check(handle, series))
        return push_refuse(handle, WELFORD_INVALID, 1);
    if (!value_check(value, &handle->error) || !weight_check(weight, &handle->error)) {
        invalid_report(handle, series, !value_is_valid(value) || !isfinite(weight));
        return push_refuse_values(handle, 1);
    }
    struct run run = {.id = series_id(series), .width = sizeof value, .weight = weight};
    return push_samples(handle, (struct samples){run, NULL, (const uint8_t *)&value, 1, 1});
}

static welford_status push_array(welford *handle, welford_series series, const void *values,
                                 size_t width, size_t count)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    if (!push_one_series_check(handle, series) || !push_array_check(handle, values, count))
        return push_refuse(handle, WELFORD_INVALID, count);
    struct grid grid = {&series, values, width, count, 1, 1};
    if (!values_check(handle, values, width, count)) {
        invalid_report_grid(handle, &grid);
        return push_refuse_values(handle, count);
    }
    return push_one_column(handle, &grid);
}

welford_status welford_push_f64(welford *handle, welford_series series, const double *values,
                                size_t count)
{
    return push_array(handle, series, values, sizeof *values, count);
}

welford_status welford_push_f32(welford *handle, welford_series series, const float *values,
                                size_t count)
{
    return push_array(handle, series, values, sizeof *values, count);
}

bool push_series_check(welford *handle, const welford_series *series, size_t count)
{
    if (!push_array_check(handle, series, count))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!push_one_series_check(handle, series[i]))
            return error_wrap(&handle->error, "series[%zu]", i);
    return true;
}

welford_status welford_push_interleaved(welford *handle, const welford_series *series,
                                        const double *values, size_t count)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    if (!push_series_check(handle, series, count) || !push_array_check(handle, values, count))
        return push_refuse(handle, WELFORD_INVALID, count);
    if (!values_check(handle, values, sizeof *values, count)) {
        for (size_t i = 0; i < count; i++)
            invalid_report(handle, series[i], !value_is_valid(values[i]));
        return push_refuse_values(handle, count);
    }
    struct run run = {.width = sizeof *values};
    return push_samples(handle, (struct samples){run, series, (const uint8_t *)values, count, 1});
}

welford_status welford_push_named(welford *handle, const char *name, const char *const *tags,
                                  double value)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    welford_series series;
    welford_status status = welford_series_open(handle, name, tags, &series);
    if (status != WELFORD_OK)
        return push_refuse(handle, status, 1);
    status = welford_push(handle, series, value);
    registry_release(&handle->registry, series);
    return status;
}

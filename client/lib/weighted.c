/* The call that pushes a weight with each value. On the wire only a run has a weight, so the table
 * goes column by column, and neighbours of equal weight share a run. */
#include "client/lib/push.h"
#include "proto/sample.h"

struct weighted {
    const welford_series *series;
    const double *values, *weights;
    size_t rows, columns;
};

/* Checks each value and weight. Also counts the samples whose weight is not 0, and the runs that
 * they make. */
static bool cells_check(welford *handle, const struct weighted *table, size_t *samples,
                        size_t *runs)
{
    for (size_t column = 0; column < table->columns; column++) {
        double last = 0;
        for (size_t row = 0, at = column; row < table->rows; row++, at += table->columns) {
            double weight = table->weights[at];
            if (weight == 0)
                continue;
            if (!value_check(table->values[at], &handle->error) ||
                !weight_check(weight, &handle->error))
                return table->columns == 1
                           ? error_wrap(&handle->error, "values[%zu]", row)
                           : error_wrap(&handle->error, "row %zu, column %zu", row, column);
            ++*samples;
            *runs += weight != last;
            last = weight;
        }
    }
    return true;
}

static welford_status refuse_invalid(welford *handle, const struct weighted *table)
{
    size_t samples = 0;
    for (size_t column = 0; column < table->columns; column++) {
        uint64_t count = 0;
        for (size_t row = 0, at = column; row < table->rows; row++, at += table->columns) {
            double weight = table->weights[at];
            samples += weight != 0;
            count += weight != 0 && !(value_is_valid(table->values[at]) && isfinite(weight));
        }
        invalid_report(handle, table->series[column], count);
    }
    return push_refuse_values(handle, samples);
}

static welford_status push_column(welford *handle, const struct weighted *table, size_t column,
                                  struct plan *plan)
{
    for (size_t row = 0, at = column; row < table->rows; row++, at += table->columns) {
        struct run run = {series_id(table->series[column]), sizeof(double), table->weights[at],
                          .is_column = table->columns > 1};
        if (run.weight == 0)
            continue;
        if (buffer_run_capacity(&handle->buffer, &run) == 0) {
            welford_status status = push_next_batch(handle, plan);
            if (status != WELFORD_OK)
                return status;
        }
        buffer_add_run(&handle->buffer, &run, &table->values[at], 1, 1);
        plan->samples--;
    }
    return WELFORD_OK;
}

welford_status welford_push_columns_weighted(welford *handle, const welford_series *series,
                                             const double *values, const double *weights,
                                             size_t rows, size_t columns)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    struct grid grid = {series, (const uint8_t *)values, sizeof *values, rows, columns, columns};
    if (!push_grid_check(handle, &grid) || !push_array_check(handle, weights, rows * columns))
        return push_refuse(handle, WELFORD_INVALID, rows * columns);
    struct weighted table = {series, values, weights, rows, columns};
    struct plan plan = {0};
    size_t runs = 0;
    if (!cells_check(handle, &table, &plan.samples, &runs))
        return refuse_invalid(handle, &table);

    size_t bytes = runs * RUN_HEADER_MAX_BYTES + plan.samples * sizeof *values +
                   least(columns, runs) * COLUMN_ID_BYTES;
    welford_status status = push_plan(handle, &plan, bytes, buffer_run_overhead(&handle->buffer));
    for (size_t column = 0; column < columns && status == WELFORD_OK; column++)
        status = push_column(handle, &table, column, &plan);
    return status == WELFORD_OK ? push_finish(handle) : push_refuse(handle, status, plan.samples);
}

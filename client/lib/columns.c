/* The calls that push a table, one series a column. A large table is cut into tiles that fit a
 * batch. A table of one column is a plain series. */
#include "client/lib/push.h"
#include "proto/sample.h"

/* The node does one combine for each column of a tile, so short tiles cost it more. A tile is
 * therefore made narrower rather than shorter than this. */
#define TILE_MIN_ROWS 128

/* A table this small is staged, so that it can share a batch with any other push. */
#define STAGED_MAX_SAMPLES 256

static const uint8_t *row_at(const struct grid *grid, size_t row)
{
    return grid->values + row * grid->stride * grid->width;
}

bool push_grid_check(welford *handle, const struct grid *grid)
{
    size_t span;
    if (grid->stride < grid->columns)
        return error_set(&handle->error, REASON(BAD_REQUEST),
                         "the stride, %zu, is less than the %zu columns", grid->stride,
                         grid->columns);
    if (__builtin_mul_overflow(grid->rows, grid->stride, &span) || span > SIZE_MAX / grid->width)
        return error_set(&handle->error, REASON(BAD_REQUEST),
                         "%zu rows with a stride of %zu are more than memory holds", grid->rows,
                         grid->stride);
    return push_array_check(handle, grid->values, grid->rows * grid->columns) &&
           push_series_check(handle, grid->series, grid->columns);
}

static bool cells_check(welford *handle, const struct grid *grid)
{
    if (grid->stride == grid->columns &&
        push_values_are_valid(grid->values, grid->width, grid->rows * grid->columns))
        return true;
    for (size_t row = 0; row < grid->rows; row++) {
        if (push_values_are_valid(row_at(grid, row), grid->width, grid->columns))
            continue;
        for (size_t column = 0; column < grid->columns; column++)
            if (!value_check(grid_at(grid, row, column), &handle->error))
                return error_wrap(&handle->error, "row %zu, column %zu", row, column);
    }
    return true;
}

/* Tiles are numbered along the rows, which keeps each series' samples in order. */
struct tiling {
    size_t rows, columns; /* of the largest tile */
    size_t across, count;
};

static struct tiling tiling_of(const struct grid *grid)
{
    const size_t usable_bytes = BUFFER_BYTES - TABLE_HEADER_BYTES, id_bytes = sizeof(uint32_t);
    size_t widest = usable_bytes / (id_bytes + least(grid->rows, TILE_MIN_ROWS) * grid->width);
    struct tiling tiling = {.columns = parts(grid->columns, parts(grid->columns, widest))};
    tiling.rows = (usable_bytes / tiling.columns - id_bytes) / grid->width;
    tiling.across = parts(grid->columns, tiling.columns);
    tiling.count = tiling.across * parts(grid->rows, tiling.rows);
    return tiling;
}

/* The tiles of a row share its columns evenly. So none is left with a single column, which a node
 * would take for a plain series. */
static struct grid tile_at(const struct grid *grid, const struct tiling *tiling, size_t index)
{
    size_t row = index / tiling->across * tiling->rows;
    size_t place = index % tiling->across, column = place * grid->columns / tiling->across;
    struct grid tile = *grid;
    tile.series += column;
    tile.values = row_at(grid, row) + column * grid->width;
    tile.rows = least(tiling->rows, grid->rows - row);
    tile.columns = (place + 1) * grid->columns / tiling->across - column;
    return tile;
}

static welford_status push_tiles(welford *handle, const struct grid *grid)
{
    struct tiling tiling = tiling_of(grid);
    struct plan plan = {.samples = grid->rows * grid->columns};
    welford_status status = push_plan_batches(handle, &plan, tiling.count);
    for (size_t i = 0; i < tiling.count && status == WELFORD_OK; i++) {
        struct grid tile = tile_at(grid, &tiling, i);
        if (!buffer_takes_table(&handle->buffer, &tile))
            status = push_next_batch(handle, &plan);
        if (status == WELFORD_OK) {
            buffer_add_table(&handle->buffer, &tile);
            plan.samples -= tile.rows * tile.columns;
        }
    }
    return status == WELFORD_OK ? push_finish(handle) : push_refuse(handle, status, plan.samples);
}

static welford_status push_columns(welford *handle, const struct grid *grid)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    size_t count = grid->rows * grid->columns;
    if (!push_grid_check(handle, grid))
        return push_refuse(handle, WELFORD_INVALID, count);
    if (count == 0)
        return push_finish(handle);
    if (!cells_check(handle, grid)) {
        invalid_report_grid(handle, grid);
        return push_refuse_values(handle, count);
    }
    if (grid->columns == 1)
        return push_one_column(handle, grid);
    if (count <= STAGED_MAX_SAMPLES && buffer_can_stage_table(&handle->buffer, grid))
        buffer_stage_table(&handle->buffer, grid);
    else if (buffer_takes_table(&handle->buffer, grid))
        buffer_add_table(&handle->buffer, grid);
    else
        return push_tiles(handle, grid);
    return push_finish(handle);
}

welford_status welford_push_columns_f64(welford *handle, const welford_series *series,
                                        const double *values, size_t rows, size_t columns,
                                        size_t stride)
{
    struct grid grid = {series, (const uint8_t *)values, sizeof *values, rows, columns, stride};
    return push_columns(handle, &grid);
}

welford_status welford_push_columns_f32(welford *handle, const welford_series *series,
                                        const float *values, size_t rows, size_t columns,
                                        size_t stride)
{
    struct grid grid = {series, (const uint8_t *)values, sizeof *values, rows, columns, stride};
    return push_columns(handle, &grid);
}

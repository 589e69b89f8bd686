#include "client/lib/buffer.h"

#include <stdlib.h>

/* What a staged sample grows by if it must become a run of its own. */
#define LONE_RUN_EXTRA_BYTES (3 * WIRE_SHORT_BYTES + sizeof(double) - STAGED_SAMPLE_BYTES)

/* A listed series has at least one sample in the batch, and a staged one is the smallest. */
#define MAX_LISTED (BUFFER_BYTES / (STAGED_SAMPLE_BYTES + COLUMN_ID_BYTES))

static uint8_t *frame_end(const struct buffer *buffer)
{
    return buffer->batch->frame + buffer->batch->size;
}

static void set_frame_end(struct buffer *buffer, const uint8_t *end)
{
    buffer->batch->size = (size_t)(end - buffer->batch->frame);
}

static void count_free_bytes(struct buffer *buffer)
{
    buffer->free_bytes = BUFFER_BYTES - (buffer->batch->size - BATCH_HEADER_BYTES) -
                         buffer->staged * STAGED_SAMPLE_BYTES - buffer->listed * COLUMN_ID_BYTES;
}

static void start_batch(struct buffer *buffer, struct batch *batch)
{
    buffer->batch = batch;
    batch->size = BATCH_HEADER_BYTES;
    batch->samples = batch->invalid = buffer->table_samples = 0;
    buffer->last_run_start = NULL;
    count_free_bytes(buffer);
}

bool buffer_init(struct buffer *buffer, struct registry *registry, struct window *window)
{
    *buffer = (struct buffer){
        .registry = registry,
        .window = window,
        .batch = batch_new(BATCH_MAX_BYTES),
        .ids = malloc(BUFFER_MAX_STAGED * sizeof *buffer->ids),
        .values = malloc(BUFFER_MAX_STAGED * sizeof *buffer->values),
        .column_ids = malloc(MAX_LISTED * sizeof *buffer->column_ids),
    };
    if (buffer->batch)
        start_batch(buffer, buffer->batch);
    return buffer->batch && buffer->ids && buffer->values && buffer->column_ids;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->batch);
    free(buffer->ids);
    free(buffer->values);
    free(buffer->column_ids);
}

void buffer_stage_many(struct buffer *buffer, const welford_series *series, const double *values,
                       size_t count)
{
    struct slot *slots = buffer->registry->slots;
    uint32_t *ids = buffer->ids + buffer->staged;
    for (size_t i = 0; i < count; i++) {
        uint32_t id = series_id(series[i]);
        ids[i] = id;
        slots[id].staged++;
    }
    memcpy(buffer->values + buffer->staged, values, count * sizeof *values);
    buffer->staged += count;
    count_free_bytes(buffer);
}

static void list_column(struct buffer *buffer, uint32_t id)
{
    struct slot *slot = &buffer->registry->slots[id];
    if (!slot->is_listed)
        buffer->column_ids[buffer->listed++] = id;
    slot->is_listed = true;
}

bool buffer_can_stage_table(const struct buffer *buffer, const struct grid *grid)
{
    return grid->columns * (COLUMN_ID_BYTES + grid->rows * STAGED_SAMPLE_BYTES) <=
           buffer->free_bytes;
}

void buffer_stage_table(struct buffer *buffer, const struct grid *grid)
{
    for (size_t row = 0; row < grid->rows; row++)
        for (size_t column = 0; column < grid->columns; column++)
            buffer_stage(buffer, series_id(grid->series[column]), grid_at(grid, row, column));
    for (size_t column = 0; column < grid->columns; column++)
        list_column(buffer, series_id(grid->series[column]));
    count_free_bytes(buffer);
}

/* Copies `rows` rows that start `step_bytes` apart, and returns the end of the copy. */
static uint8_t *copy_rows(uint8_t *to, const uint8_t *from, size_t rows, size_t row_bytes,
                          size_t step_bytes)
{
    if (step_bytes == row_bytes)
        return mempcpy(to, from, rows * row_bytes);
    for (size_t row = 0; row < rows; row++)
        to = mempcpy(to, from + row * step_bytes, row_bytes);
    return to;
}

/* Returns the position after the header, where the run's values go. */
static uint8_t *write_run_header(uint8_t *at, const struct run *run, size_t value_bytes)
{
    bool weighted = run->weight != 1;
    at = wire_length(at, BATCH_RUNS,
                     2 * WIRE_SHORT_BYTES + (weighted ? WIRE_DOUBLE_BYTES : 0) + value_bytes);
    at = wire_varint(at, RUN_ID, PROTOBUF_C_WIRE_TYPE_VARINT, run->id, WIRE_SHORT_BYTES);
    if (weighted)
        at = wire_double(at, RUN_WEIGHT, run->weight);
    return wire_length(at, run->width == sizeof(double) ? RUN_F64 : RUN_F32, value_bytes);
}

/* A counting sort: makes a run of each series with `min_samples` staged, and leaves the other
 * samples at the front of the columns. Returns the number of those other samples, and empties the
 * stage. */
static size_t group_staged(struct buffer *buffer, uint32_t min_samples)
{
    struct slot *slots = buffer->registry->slots;
    uint8_t *frame = buffer->batch->frame, *end = frame_end(buffer);
    uint32_t *ids = buffer->ids;
    double *values = buffer->values;
    uint64_t serial = buffer->window->sealed + 1;
    size_t staged = buffer->staged, left = 0;
    for (size_t i = 0; i < staged; i++) {
        struct slot *slot = &slots[ids[i]];
        if (slot->staged > 0) { /* the series' first sample */
            size_t value_bytes = slot->staged * sizeof(double);
            slot->cursor = 0;
            if (slot->staged >= min_samples) {
                struct run run = {.id = ids[i], .width = sizeof(double), .weight = 1};
                end = write_run_header(end, &run, value_bytes);
                slot->cursor = (uint32_t)(end - frame);
                end += value_bytes;
            }
            slot->staged = 0;
            slot->last_serial = serial;
        }
        uint32_t cursor = slot->cursor;
        if (cursor) {
            slot->cursor = cursor + (uint32_t)sizeof(double);
            memcpy(frame + cursor, &values[i], sizeof(double));
        } else {
            ids[left] = ids[i];
            values[left++] = values[i];
        }
    }
    set_frame_end(buffer, end);
    buffer->batch->samples += staged;
    buffer->staged = 0;
    buffer->last_run_start = NULL;
    return left;
}

size_t buffer_run_overhead(const struct buffer *buffer)
{
    return RUN_HEADER_MAX_BYTES + COLUMN_ID_BYTES + buffer->staged * LONE_RUN_EXTRA_BYTES;
}

size_t buffer_run_capacity(const struct buffer *buffer, const struct run *run)
{
    size_t overhead = buffer->registry->slots[run->id].staged > 0
                          ? buffer_run_overhead(buffer)
                          : RUN_HEADER_MAX_BYTES + run->is_column * COLUMN_ID_BYTES;
    return buffer->free_bytes > overhead ? (buffer->free_bytes - overhead) / run->width : 0;
}

static bool extends_last_run(const struct buffer *buffer, const struct run *run)
{
    const struct run *last = &buffer->last_run;
    return buffer->last_run_start && last->id == run->id && last->width == run->width &&
           last->weight == run->weight;
}

void buffer_add_run(struct buffer *buffer, const struct run *run, const void *values, size_t count,
                    size_t stride)
{
    struct slot *slot = &buffer->registry->slots[run->id];
    /* The node counts runs before columns, so the series' earlier samples must be a run too. */
    if (slot->staged > 0)
        group_staged(buffer, 1);
    if (!extends_last_run(buffer, run)) {
        buffer->last_run = *run;
        buffer->last_run_start = frame_end(buffer);
        buffer->last_run_values = write_run_header(buffer->last_run_start, run, 0);
        set_frame_end(buffer, buffer->last_run_values);
    }
    const uint8_t *end =
        copy_rows(frame_end(buffer), values, count, run->width, stride * run->width);
    write_run_header(buffer->last_run_start, run, (size_t)(end - buffer->last_run_values));
    set_frame_end(buffer, end);
    buffer->batch->samples += count;
    slot->last_serial = buffer->window->sealed + 1;
    if (run->is_column)
        list_column(buffer, run->id);
    count_free_bytes(buffer);
}

static size_t table_bytes(const struct grid *grid)
{
    return TABLE_HEADER_BYTES + grid->columns * (sizeof(uint32_t) + grid->rows * grid->width);
}

bool buffer_takes_table(const struct buffer *buffer, const struct grid *grid)
{
    return buffer_samples(buffer) == buffer->table_samples &&
           table_bytes(grid) <= buffer->free_bytes;
}

void buffer_add_table(struct buffer *buffer, const struct grid *grid)
{
    uint8_t *at =
        wire_length(frame_end(buffer), BATCH_TABLES, table_bytes(grid) - WIRE_SHORT_BYTES);
    at = wire_length(at, TABLE_IDS, grid->columns * sizeof(uint32_t));
    for (size_t column = 0; column < grid->columns; column++) {
        uint32_t id = series_id(grid->series[column]);
        at = mempcpy(at, &id, sizeof id);
        buffer->registry->slots[id].last_serial = buffer->window->sealed + 1;
    }
    size_t row_bytes = grid->columns * grid->width;
    at = wire_length(at, grid->width == sizeof(double) ? TABLE_F64 : TABLE_F32,
                     grid->rows * row_bytes);
    set_frame_end(buffer,
                  copy_rows(at, grid->values, grid->rows, row_bytes, grid->stride * grid->width));
    buffer->batch->samples += grid->rows * grid->columns;
    buffer->table_samples = buffer->batch->samples;
    count_free_bytes(buffer);
}

void buffer_add_summary(struct buffer *buffer, const Welford__Summary *summary)
{
    uint8_t *start = frame_end(buffer);
    size_t size = welford__summary__pack(summary, start + WIRE_SHORT_BYTES);
    set_frame_end(buffer, wire_length(start, BATCH_SUMMARIES, size) + size);
    buffer->batch->samples++;
    buffer->last_run_start = NULL;
    buffer->registry->slots[summary->id].last_serial = buffer->window->sealed + 1;
    count_free_bytes(buffer);
}

static void write_column(struct buffer *buffer, int field, const void *column, size_t size)
{
    set_frame_end(buffer, mempcpy(wire_length(frame_end(buffer), field, size), column, size));
}

static void finish_frame(struct buffer *buffer)
{
    size_t left = group_staged(buffer, RUN_MIN_SAMPLES);
    if (left > 0) {
        write_column(buffer, BATCH_IDS, buffer->ids, left * sizeof *buffer->ids);
        write_column(buffer, BATCH_VALUES, buffer->values, left * sizeof *buffer->values);
    }
    if (buffer->listed > 0)
        write_column(buffer, BATCH_COLUMN_IDS, buffer->column_ids,
                     buffer->listed * COLUMN_ID_BYTES);
    while (buffer->listed > 0)
        buffer->registry->slots[buffer->column_ids[--buffer->listed]].is_listed = false;
    wire_request(buffer->batch->frame, REQUEST_BATCH, buffer->batch->size);
}

void buffer_seal(struct buffer *buffer)
{
    finish_frame(buffer);
    start_batch(buffer, window_add(buffer->window, buffer->batch));
}

void buffer_seal_reports(struct buffer *buffer, uint64_t invalid)
{
    finish_frame(buffer);
    buffer->batch->samples = 0;
    buffer->batch->invalid = invalid;
    start_batch(buffer, window_add(buffer->window, buffer->batch));
}

void batch_set_number(struct batch *batch, uint64_t number)
{
    wire_varint(batch->frame + WIRE_REQUEST_BYTES, BATCH_NUMBER, PROTOBUF_C_WIRE_TYPE_VARINT,
                number, WIRE_LONG_BYTES);
}

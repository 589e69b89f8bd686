/* The batch that is being filled. Arrays and summaries go straight into its frame. Single samples
 * are staged in two columns, ids and values. When the batch is sealed, a series with
 * RUN_MIN_SAMPLES or more staged samples becomes a run. The order within a series is kept. The
 * caller checks the values, and that they fit.
 *
 * The cells of a table have no quantiles by default. So when they are staged or go as runs, the
 * batch lists their series in `column_ids`, and the node treats them as it does a Table. Pure. */
#pragma once

#include "client/lib/registry.h"
#include "client/lib/window.h"
#include "client/lib/wire.h"

/* The fewest samples that are worth a run to the node's SIMD fold. */
#define RUN_MIN_SAMPLES 32

#define BATCH_HEADER_BYTES (WIRE_REQUEST_BYTES + WIRE_LONG_BYTES)
#define BUFFER_BYTES (BATCH_MAX_BYTES - BATCH_HEADER_BYTES - 3 * WIRE_SHORT_BYTES)
#define STAGED_SAMPLE_BYTES (sizeof(uint32_t) + sizeof(double))
#define BUFFER_MAX_STAGED (BUFFER_BYTES / STAGED_SAMPLE_BYTES)
#define COLUMN_ID_BYTES sizeof(uint32_t)
#define RUN_HEADER_MAX_BYTES (3 * WIRE_SHORT_BYTES + WIRE_DOUBLE_BYTES)
#define TABLE_HEADER_BYTES (3 * WIRE_SHORT_BYTES)
#define SUMMARY_MAX_BYTES (2 * WIRE_SHORT_BYTES + 5 * WIRE_DOUBLE_BYTES)

struct run {
    uint32_t id;
    size_t width; /* of a value: 4 or 8 */
    double weight;
    bool is_column; /* of a table that has several */
};

/* A table in the caller's memory. */
struct grid {
    const welford_series *series; /* of the columns */
    const uint8_t *values;
    size_t width; /* of a value: 4 or 8 */
    size_t rows, columns;
    size_t stride; /* values from one row to the next */
};

static inline double value_at(const void *values, size_t width, size_t index)
{
    return width == sizeof(double) ? ((const double *)values)[index]
                                   : ((const float *)values)[index];
}

static inline double grid_at(const struct grid *grid, size_t row, size_t column)
{
    return value_at(grid->values, grid->width, row * grid->stride + column);
}

struct buffer {
    struct registry *registry;
    struct window *window;
    struct batch *batch;
    size_t free_bytes;
    size_t staged;
    uint64_t table_samples;
    uint32_t *ids;
    double *values;
    uint32_t *column_ids;
    size_t listed; /* how many column_ids there are */
    /* The run that ends the frame, which more samples of its kind extend. */
    struct run last_run;
    uint8_t *last_run_start, *last_run_values;
};

/* Returns false if memory runs out. The caller must still call buffer_free. */
bool buffer_init(struct buffer *buffer, struct registry *registry, struct window *window);
void buffer_free(struct buffer *buffer);

static inline uint64_t buffer_samples(const struct buffer *buffer)
{
    return buffer->batch->samples + buffer->staged;
}

static inline size_t buffer_stage_capacity(const struct buffer *buffer)
{
    return buffer->free_bytes / STAGED_SAMPLE_BYTES;
}

static inline void buffer_stage(struct buffer *buffer, uint32_t id, double value)
{
    size_t at = buffer->staged++;
    buffer->free_bytes -= STAGED_SAMPLE_BYTES;
    buffer->ids[at] = id;
    buffer->values[at] = value;
    buffer->registry->slots[id].staged++;
}

void buffer_stage_many(struct buffer *buffer, const welford_series *series, const double *values,
                       size_t count);

bool buffer_can_stage_table(const struct buffer *buffer, const struct grid *grid);
void buffer_stage_table(struct buffer *buffer, const struct grid *grid);

/* The most bytes that a run needs free, beside those of its values. */
size_t buffer_run_overhead(const struct buffer *buffer);

/* Returns how many samples of `run` still fit in the batch. */
size_t buffer_run_capacity(const struct buffer *buffer, const struct run *run);

/* `stride` is in values, from one sample to the next. */
void buffer_add_run(struct buffer *buffer, const struct run *run, const void *values, size_t count,
                    size_t stride);

/* Whether the table fits in the batch. The node counts a batch's tables before its other samples,
 * so to keep the order a table may follow only other tables. */
bool buffer_takes_table(const struct buffer *buffer, const struct grid *grid);
void buffer_add_table(struct buffer *buffer, const struct grid *grid);

void buffer_add_summary(struct buffer *buffer, const Welford__Summary *summary);

/* Moves the batch to the window, and starts the next batch. The caller must have reserved space
 * with window_reserve. */
void buffer_seal(struct buffer *buffer);

/* Like buffer_seal, for a batch that holds only the reports of `invalid` refused values. Such a
 * batch adds nothing to the handle's counts of samples. */
void buffer_seal_reports(struct buffer *buffer, uint64_t invalid);

/* Writes the batch's number into its frame. This is done each time that the batch is sent, because
 * a new stream numbers its batches anew. */
void batch_set_number(struct batch *batch, uint64_t number);

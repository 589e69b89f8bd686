/* Gathers a table's rows, and gives them to the sink in groups that share their tags. Pure.
 *
 * The node's rounding depends on where a series is cut. So a block ends after a number of rows, and
 * not where a chunk of the input does, which would depend on how the file was saved. */
#pragma once

#include "client/cli/readers/reader.h"

#define BLOCK_VALUES 16384
#define BLOCK_TAG_BYTES (1 << 20)

struct csv_block_row {
    struct text tags; /* "key=value" strings, each with its NUL */
    size_t index;
};

/* Set the first four fields, and zero the rest. */
struct csv_block {
    const struct reader_sink *sink;
    const char *const *names; /* a series for each column */
    size_t columns;
    bool has_tag_columns;

    size_t count, tag_bytes;
    struct csv_block_row rows[BLOCK_VALUES];
    double values[BLOCK_VALUES], group[BLOCK_VALUES], weights[BLOCK_VALUES];
    char tags[BLOCK_TAG_BYTES];
};

/* `values` has a NaN where the row has no value. `tags` make a valid key, and end in a NULL. Both
 * functions return false if the sink has stopped. */
bool csv_block_add(struct csv_block *block, const double *values, const char *const *tags);
bool csv_block_send(struct csv_block *block);

/* Cuts CSV text into rows of trimmed cells, however it is cut into chunks. Pure. Rows with nothing
 * in them are left out. */
#pragma once

#include <csv.h>
#include <stdint.h>

#include "proto/text.h"

#define CSV_MAX_COLUMNS 4096
#define CSV_MAX_ROW_BYTES 131072

struct csv_row {
    uint64_t line, last_line; /* they differ if a quoted cell has a line end */
    const char *fault;        /* why it could not be read; then it has no cells */
    const struct text *cells;
    size_t count;
    size_t extent; /* the count without the empty cells at the end */
};

/* The row is valid during the call. Returns false to stop. */
typedef bool csv_row_fn(void *context, const struct csv_row *row);

struct csv_rows {
    csv_row_fn *take;
    void *context;
    bool stopped;

    struct csv_parser parser;
    char delimiter;
    struct csv_row row;
    uint64_t line;
    bool after_return;
    size_t fed, held; /* bytes of this row: as read, and in `bytes` */
    struct text cells[CSV_MAX_COLUMNS];
    char bytes[CSV_MAX_ROW_BYTES];
};

/* `rows` is zeroed, or was begun before. */
void csv_rows_begin(struct csv_rows *rows, char delimiter, csv_row_fn *take, void *context);
void csv_rows_feed(struct csv_rows *rows, struct text data, bool at_end);
void csv_rows_free(struct csv_rows *rows);

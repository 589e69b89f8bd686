/* Cuts text into rows of trimmed cells, however it is cut into chunks. Pure. Rows with nothing in
 * them are left out. */
#pragma once

#include <csv.h>
#include <stdint.h>

#include "proto/text.h"

#define CSV_MAX_COLUMNS 4096
#define CSV_MAX_ROW_BYTES 131072
/* The delimiter that stands for any number of blanks. The cells of such a row are its words. */
#define CSV_BLANKS ' '

/* Where a word stands in its line, in the columns of a terminal. */
struct csv_span {
    uint32_t begin, end;
};

struct csv_row {
    uint64_t line, last_line; /* they differ if a quoted cell has a line end */
    const char *fault;        /* why it could not be read; then it has no cells */
    const struct text *cells;
    const struct csv_span *spans; /* NULL unless blanks delimit the cells */
    size_t count;
    size_t extent; /* the count without the empty cells at the end */
    bool is_comment;
    bool is_prose;  /* it is spaced as a sentence is, with one blank after a word or a delimiter */
    bool after_gap; /* the line above it is empty */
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
    uint64_t line, last_row_line;
    bool after_return;
    size_t fed, held; /* bytes of this row: as read, and in `bytes` */
    size_t partial_size;
    char partial[CSV_MAX_ROW_BYTES + 1]; /* the start of a line whose end has not come */
    struct text cells[CSV_MAX_COLUMNS];
    struct csv_span spans[CSV_MAX_COLUMNS];
    char bytes[CSV_MAX_ROW_BYTES];
};

/* `rows` must be zeroed, or have been passed to this function before. */
void csv_rows_begin(struct csv_rows *rows, char delimiter, csv_row_fn *take, void *context);
void csv_rows_feed(struct csv_rows *rows, struct text data, bool at_end);
void csv_rows_free(struct csv_rows *rows);

/* Copies a row that has cells, for the caller to free. Returns NULL if there is no memory. */
struct csv_row *csv_row_copy(const struct csv_row *row);

/* Returns an empty cell for an index past the row's end. */
static inline struct text csv_row_cell(const struct csv_row *row, size_t index)
{
    return index < row->count ? row->cells[index] : text_of("");
}

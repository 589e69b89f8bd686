/* A table for people, aligned by display width. Cells are escaped, so no control character reaches
 * the terminal. Rows are held until the buffer is full and then printed; a column never narrows,
 * so a table of any length takes bounded memory. The caller owns the stream. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#define TABLE_MAX_COLUMNS 12
/* A wider cell has its line to itself, instead of pushing every row off the screen. */
#define TABLE_COLUMN_MAX_WIDTH 72
#define TABLE_BUFFER_BYTES (1 << 20)

struct table {
    FILE *out;
    const char *alignment;
    size_t column_count;
    int widths[TABLE_MAX_COLUMNS];
    int max_width; /* columns that end past it are left out; 0, as at the start, for no limit */
    size_t used;
    char cells[TABLE_BUFFER_BYTES]; /* each ends in NUL */
};

/* `alignment` has an 'l' or an 'r' for each column. */
void table_start(struct table *table, FILE *out, const char *alignment);

/* Copies one cell for each column. */
void table_add(struct table *table, const char *const *cells);
#define TABLE_ROW(table, ...) table_add(table, (const char *const[TABLE_MAX_COLUMNS]){__VA_ARGS__})

void table_flush(struct table *table);

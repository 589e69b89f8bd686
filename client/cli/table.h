/* A table for people, aligned by display width. Cells are escaped, so no control character reaches
 * the terminal. Rows are held until the buffer is full and then printed; a column never narrows,
 * so a table of any length takes bounded memory. The caller owns the stream. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#define TABLE_MAX_COLUMNS 40 /* a label, seven statistics, and the most quantiles of a query */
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

/* Whether the next table_add would first print the rows that are held. */
bool table_is_full(const struct table *table);

/* These two are for the program's own cells, which are not escaped. table_widen makes room for a
 * row without adding it. table_print prints a row at once, ahead of those that are held. */
void table_widen(struct table *table, const char *const *cells);
void table_print(struct table *table, const char *const *cells);

/* The width of all columns so far, with the blanks between them. */
int table_width(const struct table *table);

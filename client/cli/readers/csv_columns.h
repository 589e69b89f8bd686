/* The columns of the input: which are pushed, which are tags, and how each writes its numbers.
 * Pure. A column is known by its header, so that it stays one column in every table that has it.
 *
 * Open a table from its header, let its columns survey rows, then settle them. */
#pragma once

#include "client/cli/readers/csv_dialect.h"

#define CSV_EXAMPLE_SIZE 48

/* The first cell of some kind. Its line is 0 until there is one. */
struct csv_example {
    uint64_t line;
    char text[CSV_EXAMPLE_SIZE];
};

struct csv_column {
    enum {
        COLUMN_LEFT,
        COLUMN_VALUES,
        COLUMN_TAG
    } role;
    char *header;      /* tidied */
    const char *label; /* in a series' name or a tag's key: the user's spelling, or the header */
    char *series;
    const char *wanted; /* the option that asks for it, or NULL */
    size_t place;       /* in the current table, from 1; 0 if that table lacks it */
    size_t first_place;
    uint64_t first_line; /* of the first header that has it */
    enum decimal decimal;
    enum decimal usual;        /* what the rest of the table suggests, while `decimal` is unknown */
    char unit[CELL_UNIT_SIZE]; /* the unit of most cells */
    bool has_unit;             /* a cell has shown the unit, or that there is none */

    uint64_t numbers, broken, texts, unit_lead;
    struct csv_example needs_point, needs_comma, ambiguous_point, ambiguous_comma;
};

/* Set `options`, and zero the rest. */
struct csv_columns {
    const struct csv_options *options;
    size_t count, settled; /* the first so many are settled */
    size_t width;          /* of the current table */
    uint64_t line;         /* of its header */
    struct csv_column *table[CSV_MAX_COLUMNS];
    struct csv_column at[CSV_MAX_COLUMNS];
};

/* Makes `names` the headers of the current table. Without a header, `names` gives only the
 * width. */
bool csv_columns_open(struct csv_columns *columns, const struct csv_row *names,
                      struct error *error);

/* Forgets every column. */
void csv_columns_clear(struct csv_columns *columns);

/* Fails unless some table has had each column that the user named. */
bool csv_columns_check_named(const struct csv_columns *columns, struct error *error);

bool csv_column_is_numeric(const struct csv_column *column);

/* Decides the role and the decimal mark of each new column. `saw_all` is false if rows may follow
 * those surveyed. */
bool csv_columns_settle(struct csv_columns *columns, const struct csv_dialect *dialect,
                        bool saw_all, struct error *error);

/* Says which columns, from the one at `first` on, are pushed and which are left, and why. Returns a
 * string for the caller to free, or NULL if there is nothing to say or no memory. */
char *csv_columns_describe(const struct csv_columns *columns, size_t first);

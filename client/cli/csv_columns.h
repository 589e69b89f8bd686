/* A table's columns: which are pushed, which are tags, and how each writes its numbers. Pure.
 *
 * Open them from the header, let them survey rows, then settle them. */
#pragma once

#include "client/cli/csv_dialect.h"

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
    enum decimal decimal;
    enum decimal usual;        /* what the rest of the table suggests, while `decimal` is unknown */
    char unit[CELL_UNIT_SIZE]; /* that of most cells */

    uint64_t numbers, broken, texts, unit_lead;
    struct csv_example needs_point, needs_comma, ambiguous_point, ambiguous_comma;
};

struct csv_columns {
    const struct csv_options *options;
    struct csv_column *at;
    size_t count;
    size_t value_count; /* once settled */
    uint64_t line;      /* of the header */
};

/* Without a header, `row` gives only the width. Free the columns also after a failure. */
bool csv_columns_open(struct csv_columns *columns, const struct csv_row *row, bool is_header,
                      const struct csv_options *options, struct error *error);
void csv_columns_free(struct csv_columns *columns);

bool csv_column_is_numeric(const struct csv_column *column);

/* `saw_all` is false if rows may follow those surveyed. */
bool csv_columns_settle(struct csv_columns *columns, const struct csv_dialect *dialect,
                        bool saw_all, struct error *error);

/* Says which columns are pushed and which are left, and why. Returns a string for the caller to
 * free, or NULL if there is nothing to say or no memory. */
char *csv_columns_describe(const struct csv_columns *columns);

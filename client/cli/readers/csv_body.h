/* One table under its header: what its rows look like, and whether a line is one of them. Pure. */
#pragma once

#include "client/cli/readers/csv_layout.h"
#include "client/cli/readers/csv_options.h"

/* Set `options`, and zero the rest. */
struct csv_body {
    const struct csv_options *options;
    struct csv_row *header;          /* the first row, if the table has no header */
    bool is_open;                    /* `layout` has been found */
    bool has_rows;                   /* a row with values has come */
    bool is_interrupted;             /* the last line was a message */
    size_t numeric_column;           /* a column with a name above numbers, or SIZE_MAX */
    bool is_number[CSV_MAX_COLUMNS]; /* in the first row with values */
    struct csv_layout layout;
};

/* What a line of the input turns out to be. */
enum csv_event_kind {
    EVENT_TABLE,   /* its cells are the headers of the rows that follow */
    EVENT_ROW,     /* its cells are in the order of the headers; the last may be missing */
    EVENT_TEXT,    /* it belongs to no table, and may have had numbers */
    EVENT_TOTALS,  /* a row of totals, which the user asked to skip */
    EVENT_BAD_ROW, /* see the error */
    EVENT_FATAL    /* see the error; nothing after it can be trusted */
};

/* Begins another table, and takes ownership of `header`. With NULL, it only frees the previous
 * header. */
void csv_body_begin(struct csv_body *body, struct csv_row *header);

/* Finds the layout from the first line below the header. */
void csv_body_open(struct csv_body *body, const struct csv_row *below);

/* Whether the row fits the table's columns. Before the table is open, a trial layout is worked out
 * in `scratch`. */
bool csv_body_fits(struct csv_body *body, const struct csv_row *row, struct csv_layout *scratch);

/* Whether the row only names the column of row labels. pandas writes that name on a line below the
 * header, and to the left of it. */
bool csv_body_names_labels(const struct csv_body *body, const struct csv_row *row);

/* Whether the row fits, with a number where the first row had one. Most rows do, and need no closer
 * look. Fills `placed` as csv_layout_place does. */
bool csv_body_is_plain(struct csv_body *body, const struct csv_row *row, struct csv_row *placed);

/* Decides what kind of line the row is. `placed` and `fits` are what csv_layout_place made of the
 * row. */
enum csv_event_kind csv_body_judge(struct csv_body *body, const struct csv_row *row,
                                   const struct csv_row *placed, bool fits, struct error *error);

/* How many columns had numbers in the first row, and in how many of those `placed` has words. */
struct csv_likeness {
    size_t numbers, words;
};

struct csv_likeness csv_body_compare(const struct csv_body *body, const struct csv_row *placed);

/* One table under its header: what its rows look like, and whether a line is one of them. Pure. */
#pragma once

#include "client/cli/readers/csv_layout.h"
#include "client/cli/readers/csv_options.h"

/* Set `options`, and zero the rest. */
struct csv_body {
    const struct csv_options *options;
    struct csv_row *header;          /* without one, the first row */
    bool is_open;                    /* `layout` is found */
    bool has_rows;                   /* one with values has come */
    bool is_interrupted;             /* the last line was a message */
    size_t numeric_column;           /* a column with a name above numbers, or SIZE_MAX */
    bool is_number[CSV_MAX_COLUMNS]; /* in the first row with values */
    struct csv_layout layout;
};

/* What a line of the input turns out to be. */
enum csv_event_kind {
    EVENT_TABLE,   /* its cells are the headers of the rows that follow */
    EVENT_ROW,     /* its cells are in the order of the headers; those at the end may lack */
    EVENT_TEXT,    /* it belongs to no table, and may have had numbers */
    EVENT_TOTALS,  /* a row of them, which the user asked to skip */
    EVENT_BAD_ROW, /* see the error */
    EVENT_FATAL    /* see the error; nothing after it can be trusted */
};

/* Begins another table, and takes over its header. With NULL, it only frees the last one. */
void csv_body_begin(struct csv_body *body, struct csv_row *header);

/* Finds the layout from the first line below the header. */
void csv_body_open(struct csv_body *body, const struct csv_row *below);

/* Before the table is open, the answer is worked out in `scratch`. */
bool csv_body_fits(struct csv_body *body, const struct csv_row *row, struct csv_layout *scratch);

/* pandas writes the name of its rows' labels on a line below the header, and to the left of it. */
bool csv_body_names_labels(const struct csv_body *body, const struct csv_row *row);

/* Whether the row fits, with a number where the first row had one. Most rows do, and need no closer
 * look. Fills `placed` as csv_layout_place does. */
bool csv_body_is_plain(struct csv_body *body, const struct csv_row *row, struct csv_row *placed);

/* `placed` and `fits` are what csv_layout_place made of the row. */
enum csv_event_kind csv_body_judge(struct csv_body *body, const struct csv_row *row,
                                   const struct csv_row *placed, bool fits, struct error *error);

/* How many columns had numbers in the first row, and in how many of those `placed` has words. */
struct csv_likeness {
    size_t numbers, words;
};

struct csv_likeness csv_body_compare(const struct csv_body *body, const struct csv_row *placed);

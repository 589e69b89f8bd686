/* Sorts rows into tables: it tells headers from rows, and both from titles and comments. Pure.
 *
 * A line of words is held back until the row below it shows what it is. */
#pragma once

#include "client/cli/csv_dialect.h"
#include "client/cli/csv_layout.h"

#define CSV_HELD_LINES 4

struct csv_event {
    enum {
        EVENT_TABLE,    /* the row's cells are the headers of the rows that follow */
        EVENT_ROW,      /* its cells are in the order of the headers; those at the end may lack */
        EVENT_TEXT,     /* a line that belongs to no table, and may have had numbers */
        EVENT_BAD_ROW,  /* see the error */
        EVENT_AMBIGUOUS /* see the error; nothing after it can be trusted */
    } kind;
    const struct csv_row *row;
    const struct error *error;
};

/* The event is valid during the call. Returns false to stop. */
typedef bool csv_event_fn(void *context, const struct csv_event *event);

/* Set the first four fields, and zero the rest. */
struct csv_tables {
    const struct csv_options *options;
    const struct csv_dialect *dialect;
    csv_event_fn *take;
    void *context;

    bool stopped;
    void *known_names;      /* of every header so far, in a tree of tsearch */
    struct csv_row *header; /* of the current table; without one, its first row */
    bool is_open;           /* its layout is found, and EVENT_TABLE was given */
    bool has_rows;
    bool is_interrupted;             /* by text, since its last row */
    size_t witness;                  /* a column with a name above numbers, or SIZE_MAX */
    bool is_number[CSV_MAX_COLUMNS]; /* in its first row */
    size_t held_count;
    struct csv_row *held[CSV_HELD_LINES];
    struct csv_layout layout, trial;
};

csv_row_fn csv_tables_take;

/* Settles the lines that are held at the end of the input. */
void csv_tables_end(struct csv_tables *tables);

/* Frees what it holds, so that it can take the input again from its start. */
void csv_tables_reset(struct csv_tables *tables);

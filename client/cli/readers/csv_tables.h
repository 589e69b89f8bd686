/* Sorts rows into tables: it tells headers from rows, and both from titles and comments. Pure.
 *
 * A line of words is held back until the row below it shows what it is. */
#pragma once

#include "client/cli/readers/csv_claim.h"
#include "client/cli/readers/csv_dialect.h"

#define CSV_HELD_LINES 4

struct csv_event {
    enum csv_event_kind kind;
    const struct csv_row *row;
    const struct error *error;
};

/* The event is valid during the call. Returns false to stop. */
typedef bool csv_event_fn(void *context, const struct csv_event *event);

/* Set the first three fields and the body's options, and zero the rest. */
struct csv_tables {
    const struct csv_dialect *dialect;
    csv_event_fn *take;
    void *context;

    bool stopped;
    size_t held_count;
    struct csv_row *held[CSV_HELD_LINES];
    struct csv_body body; /* of the current table */
    struct csv_claims claims;
};

csv_row_fn csv_tables_take;

/* Settles the lines that are held at the end of the input. */
void csv_tables_end(struct csv_tables *tables);

/* Frees what it holds, so that it can take the input again from its start. */
void csv_tables_reset(struct csv_tables *tables);

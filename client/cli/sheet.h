/* An answer's series for people: a table for each type of series, with the columns that fit it.
 * Pure, but for the stream.
 *
 * Series arrive sorted by name, with their types mixed. So rows are held, and each table is printed
 * whole at the end. A table that fills its buffer is printed early, which keeps memory bounded. */
#pragma once

#include "client/cli/field.h"
#include "client/cli/table.h"

/* The table of one type of series, either with sketches or without. */
struct section {
    size_t column_count; /* 0 until it has a series */
    struct statistic columns[TABLE_MAX_COLUMNS];
    char alignment[TABLE_MAX_COLUMNS + 1];
    struct table table;
};

struct sheet_size {
    int columns;
    int lines; /* of a live view, which drops what does not fit; 0 for a listing of any length */
};

/* It is large, so make it static. Only the sections in use are touched. */
struct sheet {
    struct sheet_state {
        FILE *out;
        const Welford__Query *query;
        struct sheet_size size;
        int lines_left;
        size_t shown_count, hidden_count;
        const struct section *last_printed;
        unsigned notes;       /* a bit for each note that follows the tables */
        double least_covered; /* of the partial quantiles */
        double most_error;    /* of all the quantiles */
        const char *why_no_quantiles;
        struct gauge_total {
            char name[LABEL_SIZE];
            size_t series_count;
            double last_sum;
            struct section *section;
        } total;
    } state;
    struct section sections[2 * TYPE_END];
};

void sheet_start(struct sheet *sheet, FILE *out, const Welford__Query *query,
                 struct sheet_size size);

/* A series has a row, one more for each bucket of its timeline, and its histogram if the query asks
 * for that. */
void sheet_add(struct sheet *sheet, const Welford__Statistics *series);

/* Prints the rows that are held, the notes on them, and how many series did not fit. An answer that
 * is not whole gets no total for its last gauge. */
void sheet_finish(struct sheet *sheet, bool is_whole);

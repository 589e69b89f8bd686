/* Reads the opening of the input with one delimiter, and finds its first header. Pure. */
#pragma once

#include "client/cli/readers/csv_options.h"

#define CSV_OPENING_ROWS 256

/* A line number is 0 where there is no such line. */
struct csv_opening {
    char delimiter;
    uint64_t first_line;  /* of the first row that is no comment */
    uint64_t header_line; /* without a header, of the row that sets the width */
    uint64_t rival_line;  /* of another row that could be the header */
    uint64_t misfit_line; /* of words right above the first row, which are no header for it */
    size_t width;
    size_t fitting_rows;  /* rows that have values, and fit the header */
    size_t divided_rows;  /* rows that have several cells, if the header has too */
    bool is_padded;       /* the header has consecutive blanks */
    bool has_names;       /* the header has a column that the user named */
    bool has_two_numbers; /* some fitting row has two numbers or more */
    bool ends_in_values;
};

/* Passes over the first `skipped_lines`. Fails only if there is no memory. */
bool csv_opening_read(struct csv_opening *opening, struct text head, bool at_end, char delimiter,
                      uint64_t skipped_lines, const struct csv_options *options);

/* Finds the delimiter and the first header from the opening of the input. Pure. */
#pragma once

#include "client/cli/readers/csv_options.h"
#include "client/cli/readers/csv_rows.h"

#define CSV_HEAD_BYTES ((size_t)2 * CSV_MAX_ROW_BYTES)

struct csv_dialect {
    char delimiter;
    bool single; /* there is one column, and so no delimiter was seen */
    bool has_header;
    bool has_rows;       /* a row of values fits the header */
    bool ends_in_values; /* the last line has values, whether or not it fits */
    uint64_t first_line; /* of the header, else of the first row; 0 if there are no rows */
};

/* `head` has no byte order mark, and is all of the input if `at_end`. */
bool csv_dialect_find(struct csv_dialect *dialect, struct text head, bool at_end,
                      const struct csv_options *options, struct error *error);

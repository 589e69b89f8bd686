/* Finds a table's delimiter and header from its opening. Pure. */
#pragma once

#include "client/cli/csv_options.h"
#include "client/cli/csv_rows.h"

#define CSV_HEAD_BYTES ((size_t)2 * CSV_MAX_ROW_BYTES)

struct csv_dialect {
    char delimiter;
    bool single; /* there is one column, and so no delimiter was seen */
    bool has_header;
    bool has_values;     /* a row of them was seen */
    uint64_t first_line; /* of the header, else of the first row; 0 if there are no rows */
};

/* `head` has no byte order mark, and is all of the input if `at_end`. `rows` is scratch space. */
bool csv_dialect_find(struct csv_dialect *dialect, struct text head, bool at_end,
                      const struct csv_options *options, struct csv_rows *rows,
                      struct error *error);

/* Whether a header is the one that a user means by `wanted`: letter case, the kind of blanks, and a
 * unit in brackets after it do not matter. */
bool csv_header_matches(struct text header, const char *wanted);

/* Writes a header with a space for each run of blanks, and without the # of a comment. It is cut to
 * fit. Returns `out`. */
char *csv_header_tidy(struct text header, char *out, size_t out_size);

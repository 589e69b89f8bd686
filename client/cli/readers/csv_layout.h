/* A table's headers, and which cell of a row stands under which. Pure.
 *
 * Delimited cells are counted. Words between blanks are counted too, unless their positions say
 * more: that is how an aligned table has empty cells, and cells or headers of several words. */
#pragma once

#include "client/cli/readers/csv_rows.h"

struct csv_layout {
    size_t count;
    bool is_padded; /* the header has consecutive blanks, so it was aligned on purpose */
    struct text names[CSV_MAX_COLUMNS]; /* borrowed from the header */
    struct csv_span spans[CSV_MAX_COLUMNS];
    struct text cells[CSV_MAX_COLUMNS]; /* of the row that was placed last */
};

/* The row `below` the header shows which of its words belong together. If it is the header itself,
 * each cell is a column. */
void csv_layout_find(struct csv_layout *layout, const struct csv_row *header,
                     const struct csv_row *below);

/* Makes `placed` the row with a cell for each column, valid until the next call. Returns false if
 * the row does not fit. */
bool csv_layout_place(struct csv_layout *layout, const struct csv_row *row, struct csv_row *placed);

/* Calls csv_layout_find and then csv_layout_place, to see whether `header` could be the header of
 * the row `below`. */
bool csv_layout_fits(struct csv_layout *layout, const struct csv_row *header,
                     const struct csv_row *below);

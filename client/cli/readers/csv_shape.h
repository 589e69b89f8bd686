/* What a row looks like on its own: values, names, units or something between tables. Pure. */
#pragma once

#include "client/cli/readers/csv_rows.h"

struct csv_shape {
    size_t filled;
    size_t numbers;
    size_t values;   /* numbers, durations, and words that stand for a number, such as NA */
    bool has_digits; /* a cell opens with a digit, as dates and times do */
};

struct csv_shape csv_shape_of(const struct csv_row *row);

static inline bool csv_shape_is_mostly_values(struct csv_shape shape)
{
    return 2 * shape.values >= shape.filled;
}

/* Whether the header opens with a time of day. sar writes the time in place of its first column's
 * name. */
bool csv_shape_opens_with_time(const struct csv_row *header);

/* Whether the row says nothing about any table: sysstat's restart lines, and Grace's directives. */
bool csv_shape_is_aside(const struct csv_row *row);

/* Whether the row is the line of dashes under a header. */
bool csv_shape_is_rule(const struct csv_row *row);

/* Whether the row is mostly units, as a header's second line may be. */
bool csv_shape_is_units(const struct csv_row *row);

/* Returns the cell that labels the row as a row of totals, or empty text if there is none. */
struct text csv_shape_find_totals(const struct csv_row *row);

/* What a row looks like on its own: values, names, units or something between tables. Pure. */
#pragma once

#include "client/cli/readers/csv_rows.h"

struct csv_shape {
    size_t filled;
    size_t numbers;
    size_t values;   /* numbers, durations, and words that stand for a number, such as NA */
    bool has_digits; /* a cell opens with one, as dates and times do */
};

struct csv_shape csv_shape_of(const struct csv_row *row);

static inline bool csv_shape_is_mostly_values(struct csv_shape shape)
{
    return 2 * shape.values >= shape.filled;
}

/* sar has the time of day in the place of its first header, which is then no name. */
bool csv_shape_opens_with_time(const struct csv_row *header);

/* Whether it says nothing about any table: sysstat's restart lines, and Grace's directives. */
bool csv_shape_is_aside(const struct csv_row *row);

/* Whether it is the dashes under a header. */
bool csv_shape_is_rule(const struct csv_row *row);

/* Whether it is mostly units, as a header's second line may be. */
bool csv_shape_is_units(const struct csv_row *row);

/* The cell that labels the row as one of totals. It is empty if there is none. */
struct text csv_shape_find_totals(const struct csv_row *row);

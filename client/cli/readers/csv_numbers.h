/* How a column writes its numbers: its decimal mark and its unit. Pure. */
#pragma once

#include "client/cli/readers/csv_columns.h"

enum csv_reading {
    READING_VALUE,
    READING_EMPTY,
    READING_MISSING, /* a word such as NA */
    READING_INVALID,
    READING_AMBIGUOUS /* skipping these would bias the rest */
};

void csv_numbers_survey(struct csv_column *column, struct text text, uint64_t line);

/* Gives each new column of values the mark that the survey shows. Fails if that leaves doubt. */
bool csv_numbers_settle(struct csv_columns *columns, const struct csv_dialect *dialect,
                        struct error *error);

/* A column that the survey left undecided takes the mark and the unit of the first cell to show
 * them. */
enum csv_reading csv_numbers_read(struct csv_column *column, struct text text, double *value,
                                  struct error *error);

/* Puts a cell's line and column in front of the error's text. */
void csv_numbers_locate(const struct csv_column *column, uint64_t line, struct error *error);

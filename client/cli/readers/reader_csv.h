/* The reader of tables. What a column holds shows only from many rows, so the rows are surveyed
 * before they are read: all of a file's, in a first pass that gives no values, or those at the
 * opening of a stream. */
#pragma once

#include "client/cli/readers/csv_options.h"
#include "client/cli/readers/reader.h"

/* The result lasts through all passes, as the `csv` field of each pass's reader. `options` must
 * outlive it. Returns NULL if memory runs out. */
struct csv *reader_csv_open(const struct csv_options *options, bool is_file);
void reader_csv_close(struct csv *csv);

reader_format_fn reader_csv;

/* For a slow stream: the next call of reader_csv makes do with the rows that have come. */
void reader_csv_hurry(struct csv *csv);

/* What the last pass left out, though it was not bad. */
struct csv_tally {
    uint64_t missing;      /* cells with a word such as NA */
    uint64_t passed_lines; /* of text, or of tables without the user's columns */
    uint64_t totals;       /* rows */
    uint64_t first_passed_line, first_totals_line;
};

struct csv_tally reader_csv_tally(const struct csv *csv);

/* What the user says about a table. Pure. */
#pragma once

#include "client/cli/options.h"
#include "client/cli/readers/csv_cell.h"

/* The options as they were typed on the command line. */
struct csv_flags {
    struct string_list columns, tag_columns;
    const char *delimiter, *decimal, *header_line, *totals, *tables;
    bool pad_rows;
};

/* The parsed options. Where one is 0, the reader decides from the input. */
struct csv_options {
    const char *name;
    struct string_list tags, columns, tag_columns;
    char delimiter;
    enum decimal decimal;
    bool has_header_line;
    uint64_t header_line; /* 0 if there is no header */
    enum {
        TOTALS_INVALID,
        TOTALS_SKIP,
        TOTALS_KEEP
    } totals;
    enum {
        TABLES_UNKNOWN,
        TABLES_ONE,
        TABLES_SEVERAL
    } tables;
    bool pad_rows, skip_invalid;
};

static inline bool csv_options_expect_header(const struct csv_options *options)
{
    return !options->has_header_line || options->header_line > 0;
}

bool csv_flags_are_given(const struct csv_flags *flags);

/* Whether a file's ending says that it is a table. */
bool csv_is_table_path(const char *path);

/* Fills all but the name, the tags and `skip_invalid`. */
bool csv_options_parse(const struct csv_flags *flags, struct csv_options *options,
                       struct error *error);

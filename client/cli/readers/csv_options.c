#include "client/cli/readers/csv_options.h"

#include <ctype.h>
#include <stdlib.h>

bool csv_flags_are_given(const struct csv_flags *flags)
{
    return flags->columns.count > 0 || flags->tag_columns.count > 0 || flags->delimiter ||
           flags->decimal || flags->header_line || flags->totals || flags->tables ||
           flags->pad_rows;
}

static bool is(const char *value, const char *const *words)
{
    return value && cell_is_one_of(text_of(value), words);
}

bool csv_is_table_path(const char *path)
{
    return path && is(strrchr(path, '.'), CELL_WORDS(".csv", ".tsv"));
}

static char delimiter_of(const char *value)
{
    if (is(value, CELL_WORDS("tab", "\\t", "\t")))
        return '\t';
    if (value && strlen(value) == 1 && *value != '"' && (ispunct((uint8_t)*value) || *value == ' '))
        return *value;
    return '\0';
}

static bool refuse(struct error *error, const char *rule, const char *value)
{
    return error_set(error, REASON(BAD_REQUEST), "%s, not \"%s\"", rule,
                     TEXT_EXCERPT(text_of(value)));
}

bool csv_options_parse(const struct csv_flags *flags, struct csv_options *options,
                       struct error *error)
{
    *options = (struct csv_options){
        .columns = flags->columns,
        .tag_columns = flags->tag_columns,
        .delimiter = delimiter_of(flags->delimiter),
        .decimal = is(flags->decimal, CELL_WORDS("point", "."))   ? DECIMAL_POINT
                   : is(flags->decimal, CELL_WORDS("comma", ",")) ? DECIMAL_COMMA
                                                                  : DECIMAL_UNKNOWN,
        .has_header_line = flags->header_line != NULL,
        .totals = is(flags->totals, CELL_WORDS("skip"))   ? TOTALS_SKIP
                  : is(flags->totals, CELL_WORDS("keep")) ? TOTALS_KEEP
                                                          : TOTALS_INVALID,
        .tables = is(flags->tables, CELL_WORDS("one"))       ? TABLES_ONE
                  : is(flags->tables, CELL_WORDS("several")) ? TABLES_SEVERAL
                                                             : TABLES_UNKNOWN,
        .pad_rows = flags->pad_rows};
    if (flags->delimiter && !options->delimiter)
        return refuse(error, "--delimiter is tab, a space or one punctuation mark",
                      flags->delimiter);
    if (flags->decimal && !options->decimal)
        return refuse(error, "--decimal is point or comma", flags->decimal);
    if (flags->totals && !options->totals)
        return refuse(error, "--totals is skip or keep", flags->totals);
    if (flags->tables && !options->tables)
        return refuse(error, "--tables is one or several", flags->tables);
    if (!flags->header_line)
        return true;
    char *end;
    options->header_line = strtoull(flags->header_line, &end, 10);
    return (isdigit((uint8_t)flags->header_line[0]) && *end == '\0') ||
           refuse(error, "--header-line is a line's number, or 0 for none", flags->header_line);
}

#include "client/cli/readers/csv_columns.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/readers/csv_header.h"
#include "client/cli/readers/csv_numbers.h"
#include "client/cli/readers/reader.h"

#define MAX_COLUMNS_SHOWN 16
#define NAME_OF(column) TEXT_EXCERPT(text_of((column)->header))

static bool lack_memory(struct error *error)
{
    return error_set(error, REASON(FAILED), "out of memory");
}

static const char *list_headers(const struct csv_columns *columns, char *out, size_t out_size)
{
    size_t size = 0;
    for (size_t i = 0; i < columns->count && size < out_size; i++)
        size += (size_t)snprintf(out + size, out_size - size, "%s\"%s\"", i ? ", " : "",
                                 NAME_OF(&columns->at[i]));
    if (size >= out_size)
        memcpy(out + out_size - sizeof "...", "...", sizeof "...");
    return out;
}

#define HEADERS_OF(columns) list_headers(columns, (char[400]){0}, 400)

static bool is_asked_for(const struct csv_columns *columns, const char *wanted)
{
    for (size_t i = 0; i < columns->count; i++)
        if (columns->at[i].wanted == wanted)
            return true;
    return false;
}

/* Finds the column that the user means by `wanted` in the current table. It tries the exact header,
 * then a loose match, and in the first table also the column's number. `*found` is NULL if there is
 * no such column. */
static bool find(const struct csv_columns *columns, const char *wanted, struct csv_column **found,
                 struct error *error)
{
    *found = NULL;
    for (int exactly = 1; exactly >= 0 && !*found; exactly--) {
        for (size_t i = 0; i < columns->width; i++) {
            struct csv_column *each = columns->table[i];
            if (exactly ? !*wanted || strcmp(each->header, wanted) != 0
                        : !csv_header_matches(text_of(each->header), wanted))
                continue;
            if (*found)
                return error_set(error, REASON(BAD_REQUEST),
                                 "\"%s\" fits columns %zu and %zu: give one's number instead",
                                 TEXT_EXCERPT(text_of(wanted)), (*found)->place, each->place);
            *found = each;
            each->label = wanted;
        }
    }
    char *end;
    unsigned long place = strtoul(wanted, &end, 10);
    if (!*found && isdigit((uint8_t)*wanted) && !*end && place >= 1 && place <= columns->width &&
        columns->line == columns->at[0].first_line) {
        *found = columns->table[place - 1];
        (*found)->label = *(*found)->header ? (*found)->header : wanted;
    }
    return true;
}

static bool assign(struct csv_columns *columns, struct string_list wanted, bool as_tags,
                   struct error *error)
{
    for (size_t i = 0; i < wanted.count; i++) {
        struct csv_column *column = NULL;
        if (!is_asked_for(columns, wanted.items[i]) &&
            !find(columns, wanted.items[i], &column, error))
            return false;
        if (!column)
            continue;
        if (column->wanted)
            return error_set(error, REASON(BAD_REQUEST), "the column \"%s\" is named twice",
                             NAME_OF(column));
        column->wanted = wanted.items[i];
        column->role = as_tags ? COLUMN_TAG : COLUMN_VALUES;
    }
    return true;
}

static bool check_found(const struct csv_columns *columns, struct string_list wanted,
                        struct error *error)
{
    for (size_t i = 0; i < wanted.count; i++)
        if (!is_asked_for(columns, wanted.items[i]))
            return error_set(error, REASON(BAD_REQUEST),
                             "line %" PRIu64 ": there is no column \"%s\" among %s. If that is "
                             "not the header, give --header-line or --delimiter",
                             columns->at[0].first_line, TEXT_EXCERPT(text_of(wanted.items[i])),
                             HEADERS_OF(columns));
    return true;
}

bool csv_columns_check_named(const struct csv_columns *columns, struct error *error)
{
    return columns->count == 0 || (check_found(columns, columns->options->columns, error) &&
                                   check_found(columns, columns->options->tag_columns, error));
}

static char *write_header(const struct csv_columns *columns, const struct csv_row *names,
                          size_t index, char out[CSV_HEADER_SIZE])
{
    if (csv_options_expect_header(columns->options))
        return csv_header_tidy(names->cells[index], out);
    snprintf(out, CSV_HEADER_SIZE, "%zu", index + 1);
    return out;
}

/* Finds a column of an earlier table that has no place in the current table yet. With `loosely`, a
 * column that the user named is matched as loosely as it was in the first table. */
static struct csv_column *find_earlier(struct csv_columns *columns, const char *header,
                                       bool loosely)
{
    for (struct csv_column *each = columns->at; each < columns->at + columns->count; each++)
        if (each->place == 0 &&
            (loosely ? each->wanted && (csv_header_matches(text_of(header), each->wanted) ||
                                        csv_header_has_same_quantity(header, each->header))
                     : strcmp(each->header, header) == 0))
            return each;
    return NULL;
}

static bool add_column(struct csv_columns *columns, const char *header, size_t index,
                       struct error *error)
{
    struct csv_column **column = &columns->table[index];
    if ((*column = find_earlier(columns, header, true)))
        return strcmp(csv_header_unit(header), csv_header_unit((*column)->header)) == 0 ||
               error_set(error, REASON(BAD_REQUEST),
                         "\"%s\" has another unit than \"%s\" above, and units are not converted",
                         TEXT_EXCERPT(text_of(header)), NAME_OF(*column));
    if (columns->count == CSV_MAX_COLUMNS)
        return error_set(error, REASON(BAD_REQUEST),
                         "the tables are past the limit of %d different columns", CSV_MAX_COLUMNS);
    char *copy = strdup(header);
    if (!copy)
        return lack_memory(error);
    *column = &columns->at[columns->count++];
    **column = (struct csv_column){
        .header = copy, .label = copy, .first_place = index + 1, .first_line = columns->line};
    return true;
}

/* Exact headers find their columns first, so that a header like one of them cannot take it. */
static bool find_columns(struct csv_columns *columns, const struct csv_row *names,
                         struct error *error)
{
    char header[CSV_HEADER_SIZE];
    for (size_t i = 0; i < columns->count; i++)
        columns->at[i].place = 0;
    for (int adding = 0; adding <= 1; adding++) {
        for (size_t i = 0; i < names->count; i++) {
            struct csv_column **column = &columns->table[i];
            write_header(columns, names, i, header);
            if (!adding)
                *column = find_earlier(columns, header, false);
            else if (!*column && !add_column(columns, header, i, error))
                return false;
            if (*column)
                (*column)->place = i + 1;
        }
    }
    columns->width = names->count;
    return true;
}

bool csv_columns_open(struct csv_columns *columns, const struct csv_row *names, struct error *error)
{
    columns->line = names->line;
    return (find_columns(columns, names, error) &&
            assign(columns, columns->options->columns, false, error) &&
            assign(columns, columns->options->tag_columns, true, error)) ||
           error_wrap(error, "line %" PRIu64, names->line);
}

void csv_columns_clear(struct csv_columns *columns)
{
    for (size_t i = 0; i < columns->count; i++) {
        free(columns->at[i].header);
        free(columns->at[i].series);
    }
    columns->count = columns->settled = columns->width = 0;
}

bool csv_column_is_numeric(const struct csv_column *column)
{
    return column->numbers > 0 && column->numbers + column->broken >= column->texts;
}

static bool check_label(const struct csv_columns *columns, struct csv_column *column,
                        struct error *error)
{
    const char *fault = text_fault(text_of(column->label));
    if (fault)
        return error_set(error, REASON(BAD_KEY),
                         "the header \"%s\" %s: save the file as UTF-8, or convert it with iconv",
                         NAME_OF(column), fault);
    if (column->role == COLUMN_TAG)
        return !strchr(column->label, '=') ||
               error_set(error, REASON(BAD_KEY), "\"%s\" has an =, so it cannot be a tag's key",
                         NAME_OF(column));
    for (const struct csv_column *other = columns->at; other < column; other++)
        if (other->role == COLUMN_VALUES && strcmp(other->label, column->label) == 0)
            return error_set(error, REASON(BAD_REQUEST),
                             "columns %zu and %zu are both \"%s\": rename one, or choose by "
                             "number, as in --column %zu",
                             other->first_place, column->first_place, NAME_OF(column),
                             other->first_place);
    if (asprintf(&column->series, "%s.%s", columns->options->name, column->label) < 0) {
        column->series = NULL;
        return lack_memory(error);
    }
    return reader_check_key(column->series, columns->options->tags.items, error);
}

static bool choose(struct csv_columns *columns, bool saw_all, struct error *error)
{
    bool has_cells = false, has_values = false;
    for (struct csv_column *each = columns->at; each < columns->at + columns->count; each++) {
        bool is_new = each >= columns->at + columns->settled;
        bool may_fill = !saw_all && each->texts == 0;
        if (is_new && columns->options->columns.count == 0 && each->role == COLUMN_LEFT &&
            *each->header && (csv_column_is_numeric(each) || may_fill))
            each->role = COLUMN_VALUES;
        if (is_new && each->role != COLUMN_LEFT && !check_label(columns, each, error))
            return error_wrap(error, "line %" PRIu64, each->first_line);
        has_values |= each->role == COLUMN_VALUES;
        has_cells |= each->numbers + each->broken + each->texts > 0;
    }
    return has_values || !has_cells ||
           error_set(error, REASON(BAD_REQUEST),
                     "line %" PRIu64 ": no column has a header and mostly numbers, among %s. "
                     "--column takes one anyway; if that is not the header, give --header-line or "
                     "--delimiter",
                     columns->at[0].first_line, HEADERS_OF(columns));
}

bool csv_columns_settle(struct csv_columns *columns, const struct csv_dialect *dialect,
                        bool saw_all, struct error *error)
{
    if (!csv_columns_check_named(columns, error) || !choose(columns, saw_all, error) ||
        !csv_numbers_settle(columns, dialect, error))
        return false;
    columns->settled = columns->count;
    return true;
}

static void describe_taken(const struct csv_column *column, FILE *out)
{
    fprintf(out, "\"%s\"", NAME_OF(column));
    if (*column->unit)
        fprintf(out, " in %s", TEXT_EXCERPT(text_of(column->unit)));
    if (column->needs_comma.line + column->ambiguous_comma.line > 0 &&
        column->decimal != DECIMAL_POINT)
        fputs(" with decimal commas", out);
}

static void describe_left(const struct csv_column *column, FILE *out)
{
    uint64_t cells = column->numbers + column->broken + column->texts;
    if (!*column->header)
        fprintf(out, "column %zu (no header)", column->first_place);
    else if (column->numbers == 0)
        fprintf(out, "\"%s\" (%s)", NAME_OF(column), column->texts ? "text" : "no values");
    else
        fprintf(out, "\"%s\" (text in %" PRIu64 " of %" PRIu64 " cells)", NAME_OF(column),
                column->texts, cells);
}

/* Returns how many columns have the role. */
static size_t describe_role(const struct csv_columns *columns, size_t first, bool taken, FILE *out)
{
    size_t count = 0;
    for (size_t i = first; i < columns->count; i++) {
        const struct csv_column *column = &columns->at[i];
        if (column->role != (taken ? COLUMN_VALUES : COLUMN_LEFT) || ++count > MAX_COLUMNS_SHOWN)
            continue;
        fputs(count > 1 ? ", " : taken ? "taking " : "; leaving ", out);
        if (taken)
            describe_taken(column, out);
        else
            describe_left(column, out);
    }
    if (count > MAX_COLUMNS_SHOWN)
        fprintf(out, " and %zu more", count - MAX_COLUMNS_SHOWN);
    return count;
}

char *csv_columns_describe(const struct csv_columns *columns, size_t first)
{
    char *text = NULL;
    size_t size;
    FILE *out = first < columns->count ? open_memstream(&text, &size) : NULL;
    if (!out)
        return NULL;
    fprintf(out, "line %" PRIu64 ": ", columns->at[first].first_line);
    if (describe_role(columns, first, true, out) == 0)
        fputs("taking no column", out);
    describe_role(columns, first, false, out);
    fclose(out);
    return text;
}

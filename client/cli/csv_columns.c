#include "client/cli/csv_columns.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/csv_numbers.h"
#include "client/cli/reader.h"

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

/* The exact header, else one like it, else the column's place. */
static struct csv_column *find(const struct csv_columns *columns, const char *wanted,
                               struct error *error)
{
    for (int exactly = 1; exactly >= 0; exactly--) {
        struct csv_column *found = NULL;
        for (struct csv_column *each = columns->at; each < columns->at + columns->count; each++) {
            if (exactly ? !*wanted || strcmp(each->header, wanted) != 0
                        : !csv_header_matches(text_of(each->header), wanted))
                continue;
            if (found) {
                error_format(error, REASON(BAD_REQUEST),
                             "\"%s\" fits columns %td and %td: give one's number instead",
                             TEXT_EXCERPT(text_of(wanted)), found - columns->at + 1,
                             each - columns->at + 1);
                return NULL;
            }
            found = each;
        }
        if (found) {
            found->label = wanted;
            return found;
        }
    }
    char *end;
    unsigned long place = strtoul(wanted, &end, 10);
    if (isdigit((uint8_t)*wanted) && !*end && place >= 1 && place <= columns->count) {
        struct csv_column *column = &columns->at[place - 1];
        column->label = *column->header ? column->header : wanted;
        return column;
    }
    error_format(error, REASON(BAD_REQUEST),
                 "there is no column \"%s\" among %s. If that is not the header, give "
                 "--header-line or --delimiter",
                 TEXT_EXCERPT(text_of(wanted)), HEADERS_OF(columns));
    return NULL;
}

static bool assign(struct csv_columns *columns, struct string_list wanted, bool as_tags,
                   struct error *error)
{
    for (size_t i = 0; i < wanted.count; i++) {
        struct csv_column *column = find(columns, wanted.items[i], error);
        if (!column)
            return false;
        if (column->role != COLUMN_LEFT)
            return error_set(error, REASON(BAD_REQUEST), "the column \"%s\" is named twice",
                             NAME_OF(column));
        column->role = as_tags ? COLUMN_TAG : COLUMN_VALUES;
    }
    return true;
}

bool csv_columns_open(struct csv_columns *columns, const struct csv_row *row, bool is_header,
                      const struct csv_options *options, struct error *error)
{
    size_t count = is_header ? row->extent : row->count;
    *columns = (struct csv_columns){options, calloc(count, sizeof *columns->at), .line = row->line};
    if (!columns->at)
        return lack_memory(error);
    columns->count = count;
    for (size_t i = 0; i < count; i++) {
        /* With a byte more than a name may have, so that one too long is refused and not cut. */
        char header[NAME_MAX_BYTES + 2];
        if (is_header)
            csv_header_tidy(row->cells[i], header, sizeof header);
        else
            snprintf(header, sizeof header, "%zu", i + 1);
        columns->at[i].label = columns->at[i].header = strdup(header);
        if (!columns->at[i].header)
            return lack_memory(error);
    }
    return (assign(columns, options->columns, false, error) &&
            assign(columns, options->tag_columns, true, error)) ||
           error_wrap(error, "line %" PRIu64, row->line);
}

void csv_columns_free(struct csv_columns *columns)
{
    for (size_t i = 0; i < columns->count; i++) {
        free(columns->at[i].header);
        free(columns->at[i].series);
    }
    free(columns->at);
    *columns = (struct csv_columns){0};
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
                             "columns %td and %td are both \"%s\": rename one, or choose by "
                             "number, as in --column %td",
                             other - columns->at + 1, column - columns->at + 1, NAME_OF(column),
                             other - columns->at + 1);
    if (asprintf(&column->series, "%s.%s", columns->options->name, column->label) < 0) {
        column->series = NULL;
        return lack_memory(error);
    }
    return reader_check_key(column->series, columns->options->tags.items, error);
}

static bool choose(struct csv_columns *columns, bool saw_all, struct error *error)
{
    bool has_cells = false;
    for (struct csv_column *each = columns->at; each < columns->at + columns->count; each++) {
        bool may_fill = !saw_all && each->texts == 0;
        if (columns->options->columns.count == 0 && each->role == COLUMN_LEFT && *each->header &&
            (csv_column_is_numeric(each) || may_fill))
            each->role = COLUMN_VALUES;
        if (each->role != COLUMN_LEFT && !check_label(columns, each, error))
            return false;
        columns->value_count += each->role == COLUMN_VALUES;
        has_cells |= each->numbers + each->broken + each->texts > 0;
    }
    return columns->value_count > 0 || !has_cells ||
           error_set(error, REASON(BAD_REQUEST),
                     "no column has a header and mostly numbers, among %s. --column takes one "
                     "anyway; if that is not the header, give --header-line or --delimiter",
                     HEADERS_OF(columns));
}

bool csv_columns_settle(struct csv_columns *columns, const struct csv_dialect *dialect,
                        bool saw_all, struct error *error)
{
    if (!choose(columns, saw_all, error))
        return error_wrap(error, "line %" PRIu64, columns->line);
    return csv_numbers_settle(columns, dialect, error);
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

static void describe_left(const struct csv_column *column, size_t place, FILE *out)
{
    uint64_t cells = column->numbers + column->broken + column->texts;
    if (!*column->header)
        fprintf(out, "column %zu (no header)", place);
    else if (column->numbers == 0)
        fprintf(out, "\"%s\" (%s)", NAME_OF(column), column->texts ? "text" : "no values");
    else
        fprintf(out, "\"%s\" (text in %" PRIu64 " of %" PRIu64 " cells)", NAME_OF(column),
                column->texts, cells);
}

static void describe_role(const struct csv_columns *columns, bool taken, FILE *out)
{
    size_t count = 0;
    for (size_t i = 0; i < columns->count; i++) {
        const struct csv_column *column = &columns->at[i];
        if (column->role != (taken ? COLUMN_VALUES : COLUMN_LEFT) || ++count > MAX_COLUMNS_SHOWN)
            continue;
        fputs(count > 1 ? ", " : taken ? "taking " : "; leaving ", out);
        if (taken)
            describe_taken(column, out);
        else
            describe_left(column, i + 1, out);
    }
    if (count > MAX_COLUMNS_SHOWN)
        fprintf(out, " and %zu more", count - MAX_COLUMNS_SHOWN);
}

char *csv_columns_describe(const struct csv_columns *columns)
{
    char *text = NULL;
    size_t size;
    FILE *out = columns->value_count ? open_memstream(&text, &size) : NULL;
    if (!out)
        return NULL;
    fprintf(out, "line %" PRIu64 ": ", columns->line);
    describe_role(columns, true, out);
    describe_role(columns, false, out);
    fclose(out);
    return text;
}

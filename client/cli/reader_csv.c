#include "client/cli/reader_csv.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/csv_block.h"
#include "client/cli/csv_numbers.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct csv {
    const struct csv_options *options;
    bool is_file, is_hurried;
    enum {
        GATHERING_HEAD,
        SURVEYING,
        READING,
        BETWEEN_PASSES
    } stage;
    struct reader *reader;
    struct csv_dialect dialect;
    struct csv_columns columns;
    uint64_t missing;
    size_t mark_size, head_size;
    char head[CSV_HEAD_BYTES];
    const char *names[CSV_MAX_COLUMNS];
    const char *longest_name;
    double values[CSV_MAX_COLUMNS];
    struct csv_rows rows;
    struct csv_block block;
};

struct row_tags {
    const char *items[KEY_MAX_TAGS + 1];
    char bytes[KEY_MAX_BYTES];
};

enum row_kind {
    ROW_VALUES,
    ROW_IGNORED,
    ROW_INVALID
};

struct csv *reader_csv_open(const struct csv_options *options, bool is_file)
{
    struct csv *csv = calloc(1, sizeof *csv);
    if (csv) {
        csv->options = options;
        csv->is_file = is_file;
    }
    return csv;
}

void reader_csv_close(struct csv *csv)
{
    if (!csv)
        return;
    csv_rows_free(&csv->rows);
    csv_columns_free(&csv->columns);
    free(csv);
}

void reader_csv_hurry(struct csv *csv)
{
    csv->is_hurried = true;
}

uint64_t reader_csv_count_missing(const struct csv *csv)
{
    return csv->missing;
}

/* Returns whether to go on. */
static bool report(struct csv *csv, const struct error *error, bool fatal)
{
    const struct reader_sink *sink = csv->reader->sink;
    csv->reader->stopped = !sink->invalid(sink->context, error, fatal) || fatal;
    return !csv->reader->stopped;
}

static struct text cell_at(const struct csv_row *row, size_t index)
{
    return index < row->count ? row->cells[index] : text_of("");
}

/* Files that were joined have their header again, and a log may after a restart. */
static bool repeats_header(const struct csv *csv, const struct csv_row *row)
{
    if (!csv->dialect.has_header || row->fault || row->extent != csv->columns.count)
        return false;
    char tidy[NAME_MAX_BYTES + 2];
    for (size_t i = 0; i < row->extent; i++)
        if (strcmp(csv_header_tidy(row->cells[i], tidy, sizeof tidy), csv->columns.at[i].header) !=
            0)
            return false;
    return true;
}

static bool is_comment(const struct csv_row *row)
{
    return !row->fault && row->cells[0].size > 1 && memcmp(row->cells[0].data, "# ", 2) == 0;
}

static struct text label_of(const struct csv_row *row)
{
    const struct text *cell = row->cells;
    while (cell->size == 0)
        cell++;
    return (struct text){cell->data, cell->size - (cell->data[cell->size - 1] == ':')};
}

static bool is_totals(const struct csv_row *row)
{
    static const char *const labels[] = {"total",   "totals", "subtotal", "grand total", "sum",
                                         "average", "avg",    "mean",     "summe",       "gesamt",
                                         "totaal",  "totale", NULL};
    struct text label = label_of(row);
    return label.size > 0 && label.data[0] > '9' && cell_is_one_of(label, labels);
}

static enum row_kind classify(const struct csv *csv, const struct csv_row *row, struct error *error)
{
    const struct csv_options *options = csv->options;
    size_t width = csv->columns.count;
    if (row->line < csv->dialect.first_line || is_comment(row) || repeats_header(csv, row))
        return ROW_IGNORED;
    if (row->fault) {
        error_format(error, REASON(BAD_REQUEST), "%s", row->fault);
    } else if (options->totals != TOTALS_KEEP && is_totals(row)) {
        if (options->totals == TOTALS_SKIP)
            return ROW_IGNORED;
        error_format(error, REASON(BAD_REQUEST),
                     "\"%s\" looks like a row of totals: give --totals skip or --totals keep",
                     TEXT_EXCERPT(label_of(row)));
    } else if (row->extent > width) {
        error_format(error, REASON(BAD_REQUEST),
                     "the row has %zu cells and line %" PRIu64
                     " has %zu: a cell with the delimiter "
                     "in it needs quotes, or else give --header-line or --delimiter",
                     row->extent, csv->columns.line, width);
    } else if (row->count < width && !options->pad_rows) {
        error_format(error, REASON(BAD_REQUEST),
                     "the row has only %zu of %zu cells: if the missing ones are empty and at its "
                     "end, give --pad-rows",
                     row->count, width);
    } else {
        return ROW_VALUES;
    }
    if (row->last_line > row->line)
        error_prefix(error, "line %" PRIu64 " to %" PRIu64, row->line, row->last_line);
    else
        error_prefix(error, "line %" PRIu64, row->line);
    return ROW_INVALID;
}

static bool survey_row(void *context, const struct csv_row *row)
{
    struct csv *csv = context;
    struct error error;
    if (row->line == csv->dialect.first_line &&
        !csv_columns_open(&csv->columns, row, csv->dialect.has_header, csv->options, &error))
        return report(csv, &error, true);
    if (classify(csv, row, &error) == ROW_VALUES)
        for (size_t i = 0; i < row->extent; i++)
            csv_numbers_survey(&csv->columns.at[i], row->cells[i], row->line);
    return true;
}

/* An empty cell leaves its tag out. */
static bool gather_tags(const struct csv *csv, const struct csv_row *row, struct row_tags *tags,
                        struct error *error)
{
    size_t count = 0, size = 0;
    for (; count < csv->options->tags.count; count++)
        tags->items[count] = csv->options->tags.items[count];
    tags->items[count] = NULL;
    if (!csv->block.has_tag_columns)
        return true;
    for (size_t i = 0; i < row->extent; i++) {
        const struct csv_column *column = &csv->columns.at[i];
        struct text cell = row->cells[i];
        if (column->role != COLUMN_TAG || cell.size == 0)
            continue;
        const char *fault = text_fault(cell);
        if (fault)
            return error_set(error, REASON(BAD_KEY), "the tag \"%s\" %s", TEXT_EXCERPT(cell),
                             fault);
        size_t room = sizeof tags->bytes - size;
        size_t needed = (size_t)snprintf(tags->bytes + size, room, "%s=%.*s", column->label,
                                         (int)cell.size, cell.data) +
                        1;
        if (needed > room || count == KEY_MAX_TAGS)
            return error_set(error, REASON(BAD_KEY),
                             "the tags are past the limit of %d, or of %d bytes", KEY_MAX_TAGS,
                             KEY_MAX_BYTES);
        tags->items[count++] = tags->bytes + size;
        tags->items[count] = NULL;
        size += needed;
    }
    return reader_check_key(csv->longest_name, tags->items, error);
}

/* Fills `values`, and returns how many are there. */
static size_t read_cells(struct csv *csv, const struct csv_row *row)
{
    size_t found = 0;
    double *value = csv->values;
    for (size_t i = 0; i < csv->columns.count && !csv->reader->stopped; i++) {
        struct csv_column *column = &csv->columns.at[i];
        if (column->role == COLUMN_LEFT && !csv->is_file)
            csv_numbers_survey(column, cell_at(row, i), row->line);
        if (column->role != COLUMN_VALUES)
            continue;
        struct error error;
        enum csv_reading reading = csv_numbers_read(column, cell_at(row, i), value, &error);
        if (reading == READING_INVALID || reading == READING_AMBIGUOUS) {
            csv_numbers_locate(column, row->line, &error);
            report(csv, &error, reading == READING_AMBIGUOUS);
        }
        if (reading != READING_VALUE)
            *value = NAN;
        value++;
        found += reading == READING_VALUE;
        csv->missing += reading == READING_MISSING;
    }
    return found;
}

static bool read_row(void *context, const struct csv_row *row)
{
    struct csv *csv = context;
    struct error error;
    struct row_tags tags;
    enum row_kind kind = classify(csv, row, &error);
    if (kind != ROW_VALUES)
        return kind == ROW_IGNORED || report(csv, &error, false);
    if (csv->columns.value_count == 0)
        return true;
    if (!gather_tags(csv, row, &tags, &error)) {
        error_prefix(&error, "line %" PRIu64, row->line);
        return report(csv, &error, false);
    }
    if (read_cells(csv, row) > 0 && !csv->reader->stopped)
        csv->reader->stopped = !csv_block_add(&csv->block, csv->values, tags.items);
    return !csv->reader->stopped;
}

static void end_survey(struct csv *csv, bool saw_all)
{
    struct error error;
    csv->stage = BETWEEN_PASSES;
    if (csv->reader->stopped || csv->columns.count == 0)
        return;
    if (!csv_columns_settle(&csv->columns, &csv->dialect, saw_all, &error)) {
        report(csv, &error, true);
        return;
    }
    csv->longest_name = "";
    for (size_t i = 0, count = 0; i < csv->columns.count; i++) {
        const char *name = csv->columns.at[i].series;
        if (name)
            csv->names[count++] = name;
        if (name && strlen(name) > strlen(csv->longest_name))
            csv->longest_name = name;
    }
    csv->block.names = csv->names;
    csv->block.columns = csv->columns.value_count;
    csv->block.has_tag_columns = csv->options->tag_columns.count > 0;
    char *note = csv->options->columns.count ? NULL : csv_columns_describe(&csv->columns);
    if (note)
        csv->reader->sink->note(csv->reader->sink->context, note);
    free(note);
}

static void begin_reading(struct csv *csv)
{
    csv->stage = READING;
    csv->missing = 0;
    csv->block.sink = csv->reader->sink;
    csv_rows_begin(&csv->rows, csv->dialect.delimiter, read_row, csv);
}

/* A stream's opening can be unlike the rest of it. */
static void check_left_columns(struct csv *csv)
{
    for (size_t i = 0; i < csv->columns.count && !csv->options->columns.count; i++) {
        const struct csv_column *column = &csv->columns.at[i];
        if (column->role != COLUMN_LEFT || !*column->header || !csv_column_is_numeric(column))
            continue;
        struct error error;
        error_format(&error, REASON(BAD_REQUEST),
                     "the column \"%s\" was left as text, but went on with numbers: name it with "
                     "--column",
                     TEXT_EXCERPT(text_of(column->header)));
        if (!report(csv, &error, false))
            return;
    }
}

static void feed(struct csv *csv, struct text data, bool at_end)
{
    csv_rows_feed(&csv->rows, data, at_end);
    if (csv->stage == SURVEYING) {
        if (at_end)
            end_survey(csv, true);
        return;
    }
    if ((at_end || csv->is_hurried) && !csv->reader->stopped)
        csv->reader->stopped = !csv_block_send(&csv->block);
    if (at_end && !csv->reader->stopped)
        check_left_columns(csv);
    if (at_end)
        csv->stage = BETWEEN_PASSES;
}

/* Leaves the stage as it is if the head is too short to tell, and more may come. */
static void read_head(struct csv *csv, bool at_end)
{
    const size_t mark = strlen(BYTE_ORDER_MARK);
    csv->mark_size = csv->head_size >= mark && !memcmp(csv->head, BYTE_ORDER_MARK, mark) ? mark : 0;
    struct text head = {csv->head + csv->mark_size, csv->head_size - csv->mark_size};
    struct error error;
    bool found = csv_dialect_find(&csv->dialect, head, at_end, csv->options, &csv->rows, &error);
    if (!at_end && csv->head_size < CSV_HEAD_BYTES && !(found && csv->dialect.has_values))
        return;
    if (!found) {
        report(csv, &error, true);
        return;
    }
    csv->stage = SURVEYING;
    csv_rows_begin(&csv->rows, csv->dialect.delimiter, survey_row, csv);
    feed(csv, head, at_end);
    if (csv->is_file || csv->reader->stopped)
        return;
    if (!at_end)
        end_survey(csv, false);
    if (csv->reader->stopped)
        return;
    begin_reading(csv);
    feed(csv, head, at_end);
}

size_t reader_csv(struct reader *reader, struct text data, bool at_end)
{
    struct csv *csv = reader->csv;
    csv->reader = reader;
    size_t used = 0;
    if (csv->stage == GATHERING_HEAD) {
        size_t room = CSV_HEAD_BYTES - csv->head_size;
        used = data.size < room ? data.size : room;
        memcpy(csv->head + csv->head_size, data.data, used);
        csv->head_size += used;
        if (at_end || used == room || csv->is_hurried)
            read_head(csv, at_end && used == data.size);
    } else if (csv->stage == BETWEEN_PASSES) {
        if (data.size < csv->mark_size && !at_end)
            return 0;
        used = data.size < csv->mark_size ? data.size : csv->mark_size;
        begin_reading(csv);
    }
    if ((csv->stage == SURVEYING || csv->stage == READING) && !reader->stopped)
        feed(csv, (struct text){data.data + used, data.size - used}, at_end);
    csv->is_hurried = false;
    return data.size;
}

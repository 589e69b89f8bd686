#include "client/cli/readers/reader_csv.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/readers/csv_block.h"
#include "client/cli/readers/csv_numbers.h"
#include "client/cli/readers/csv_shape.h"
#include "client/cli/readers/csv_tables.h"

/* How many times a slow pipe's opening is judged again, as it grows, if it does not suit the
 * options. */
#define HEAD_RETRIES 3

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
    struct csv_tally tally;
    bool is_new_table;  /* the block has not been given its columns */
    size_t value_count; /* of the current table's columns */
    size_t mark_size, head_size, judged_size;
    int retries;
    char head[CSV_HEAD_BYTES];
    const char *names[CSV_MAX_COLUMNS];
    const char *longest_name;
    double values[CSV_MAX_COLUMNS];
    struct csv_rows rows;
    struct csv_tables tables;
    struct csv_columns columns;
    struct csv_block block;
};

struct row_tags {
    const char *items[KEY_MAX_TAGS + 1];
    char bytes[KEY_MAX_BYTES];
};

struct csv *reader_csv_open(const struct csv_options *options, bool is_file)
{
    struct csv *csv = calloc(1, sizeof *csv);
    if (csv) {
        csv->options = csv->columns.options = csv->tables.body.options = options;
        csv->tables.dialect = &csv->dialect;
        csv->tables.context = csv;
        csv->is_file = is_file;
    }
    return csv;
}

void reader_csv_close(struct csv *csv)
{
    if (!csv)
        return;
    csv_rows_free(&csv->rows);
    csv_tables_reset(&csv->tables);
    csv_columns_clear(&csv->columns);
    free(csv);
}

void reader_csv_hurry(struct csv *csv)
{
    csv->is_hurried = true;
}

struct csv_tally reader_csv_tally(const struct csv *csv)
{
    return csv->tally;
}

/* Returns whether to go on. */
static bool report(struct csv *csv, const struct error *error, bool fatal)
{
    const struct reader_sink *sink = csv->reader->sink;
    csv->reader->stopped = !sink->invalid(sink->context, error, fatal) || fatal;
    return !csv->reader->stopped;
}

static bool open_table(struct csv *csv, const struct csv_row *names)
{
    struct error error;
    csv->is_new_table = true;
    return csv_columns_open(&csv->columns, names, &error) || report(csv, &error, true);
}

static void survey_row(struct csv *csv, const struct csv_row *row)
{
    for (size_t i = 0; i < row->extent; i++)
        if (csv->columns.table[i] >= csv->columns.at + csv->columns.settled)
            csv_numbers_survey(csv->columns.table[i], row->cells[i], row->line);
}

static bool survey_event(void *context, const struct csv_event *event)
{
    struct csv *csv = context;
    if (event->kind == EVENT_ROW)
        survey_row(csv, event->row);
    if (event->kind == EVENT_FATAL)
        return report(csv, event->error, true);
    return event->kind != EVENT_TABLE || open_table(csv, event->row);
}

static bool settle_columns(struct csv *csv, bool saw_all)
{
    struct error error;
    size_t first = csv->columns.settled;
    if (!csv_columns_settle(&csv->columns, &csv->dialect, saw_all, &error))
        return report(csv, &error, true);
    char *note = csv->options->columns.count ? NULL : csv_columns_describe(&csv->columns, first);
    if (note)
        csv->reader->sink->note(csv->reader->sink->context, note);
    free(note);
    return true;
}

/* Gives the block the series of the current table. Rows of other series are sent first. */
static bool aim_block(struct csv *csv)
{
    struct csv_block *block = &csv->block;
    const char *names[CSV_MAX_COLUMNS];
    size_t count = 0;
    csv->longest_name = "";
    for (size_t i = 0; i < csv->columns.width; i++) {
        const char *name = csv->columns.table[i]->series;
        if (name)
            names[count++] = name;
        if (name && strlen(name) > strlen(csv->longest_name))
            csv->longest_name = name;
    }
    csv->is_new_table = false;
    csv->value_count = count;
    if (count == 0 ||
        (count == block->columns && !memcmp(names, csv->names, count * sizeof *names)))
        return true;
    csv->reader->stopped = !csv_block_send(block);
    block->names = memcpy(csv->names, names, count * sizeof *names);
    block->columns = count;
    return !csv->reader->stopped;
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
        const struct csv_column *column = csv->columns.table[i];
        struct text cell = row->cells[i];
        if (column->role != COLUMN_TAG || cell.size == 0)
            continue;
        const char *fault = text_fault(cell);
        if (fault)
            return error_set(error, REASON(BAD_KEY), "the tag \"%s\" %s", TEXT_EXCERPT(cell),
                             fault);
        size_t free_bytes = sizeof tags->bytes - size;
        size_t needed = (size_t)snprintf(tags->bytes + size, free_bytes, "%s=%.*s", column->label,
                                         (int)cell.size, cell.data) +
                        1;
        if (needed > free_bytes || count == KEY_MAX_TAGS)
            return error_set(error, REASON(BAD_KEY),
                             "the tags are past the limit of %d, or of %d bytes", KEY_MAX_TAGS,
                             KEY_MAX_BYTES);
        tags->items[count++] = tags->bytes + size;
        tags->items[count] = NULL;
        size += needed;
    }
    return reader_check_key(csv->longest_name, tags->items, error);
}

/* A header with new names and one column of numbers looks just like a row with a bad value. */
static void suggest_header(const struct csv *csv, const struct csv_row *row, struct error *error)
{
    struct csv_shape shape = csv_shape_of(row);
    if (!csv->dialect.has_header || csv->options->tables || shape.values > 0 || shape.has_digits ||
        shape.filled < 2)
        return;
    struct error cause = *error;
    error_format(error, cause.reason, "%s. If the line is a new header, give --tables several",
                 cause.text);
}

/* Fills `values`, and returns how many are there. */
static size_t read_cells(struct csv *csv, const struct csv_row *row)
{
    size_t found = 0;
    double *value = csv->values;
    for (size_t i = 0; i < csv->columns.width && !csv->reader->stopped; i++) {
        struct csv_column *column = csv->columns.table[i];
        if (column->role == COLUMN_LEFT && !csv->is_file)
            csv_numbers_survey(column, csv_row_cell(row, i), row->line);
        if (column->role != COLUMN_VALUES)
            continue;
        struct error error;
        enum csv_reading reading = csv_numbers_read(column, csv_row_cell(row, i), value, &error);
        if (reading == READING_INVALID || reading == READING_AMBIGUOUS) {
            csv_numbers_locate(column, row->line, &error);
            suggest_header(csv, row, &error);
            report(csv, &error, reading == READING_AMBIGUOUS);
        }
        if (reading != READING_VALUE)
            *value = NAN;
        value++;
        found += reading == READING_VALUE;
        csv->tally.missing += reading == READING_MISSING;
    }
    return found;
}

static bool read_row(struct csv *csv, const struct csv_row *row)
{
    struct error error;
    struct row_tags tags;
    if (!gather_tags(csv, row, &tags, &error)) {
        error_prefix(&error, "line %" PRIu64, row->line);
        return report(csv, &error, false);
    }
    if (read_cells(csv, row) > 0 && !csv->reader->stopped)
        csv->reader->stopped = !csv_block_add(&csv->block, csv->values, tags.items);
    return !csv->reader->stopped;
}

static bool read_event(void *context, const struct csv_event *event)
{
    struct csv *csv = context;
    if (event->kind == EVENT_TABLE)
        return open_table(csv, event->row);
    if (event->kind == EVENT_FATAL)
        return report(csv, event->error, true);
    /* Columns that a pipe brings after its opening are judged by their first row. */
    if (event->kind == EVENT_ROW && csv->columns.settled < csv->columns.count) {
        survey_row(csv, event->row);
        if (!settle_columns(csv, false))
            return false;
        csv->is_new_table = true;
    }
    if (csv->is_new_table && !aim_block(csv))
        return false;
    bool is_wanted = csv->value_count > 0 || csv->options->columns.count == 0 || event->row->fault;
    if (event->kind == EVENT_TEXT || !is_wanted) {
        if (csv->tally.passed_lines++ == 0)
            csv->tally.first_passed_line = event->row->line;
        return true;
    }
    if (event->kind == EVENT_TOTALS) {
        if (csv->tally.totals++ == 0)
            csv->tally.first_totals_line = event->row->line;
        return true;
    }
    return event->kind == EVENT_ROW ? read_row(csv, event->row) : report(csv, event->error, false);
}

static void begin_pass(struct csv *csv, bool surveys)
{
    csv->stage = surveys ? SURVEYING : READING;
    csv->tally = (struct csv_tally){0};
    csv->block.sink = csv->reader->sink;
    csv->block.has_tag_columns = csv->options->tag_columns.count > 0;
    csv_tables_reset(&csv->tables);
    csv->tables.take = surveys ? survey_event : read_event;
    csv_rows_begin(&csv->rows, csv->dialect.delimiter, csv_tables_take, &csv->tables);
}

/* Reports the columns that were left out as text but turned out numeric, since a pipe's opening can
 * be unlike the rest of it. */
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
    if (at_end)
        csv_tables_end(&csv->tables);
    if (csv->stage == READING && (at_end || csv->is_hurried) && !csv->reader->stopped)
        csv->reader->stopped = !csv_block_send(&csv->block);
    if (!at_end || csv->reader->stopped)
        return;
    if (csv->stage == SURVEYING)
        settle_columns(csv, true);
    else
        check_left_columns(csv);
    csv->stage = BETWEEN_PASSES;
}

/* A slow pipe may have sent only titles, or only the first of its tables. The reader waits for more
 * until its values have kept coming for a while. */
static bool may_wait(struct csv *csv, bool at_end)
{
    if (at_end || csv->head_size == CSV_HEAD_BYTES)
        return false;
    return !csv->dialect.ends_in_values || csv->retries++ < HEAD_RETRIES;
}

/* Leaves the stage as it is if the head is too short to tell, and more may come. */
static void read_head(struct csv *csv, bool at_end)
{
    struct text head = {csv->head, csv->head_size};
    csv->judged_size = csv->head_size;
    csv->mark_size = text_bom_size(head);
    head = (struct text){head.data + csv->mark_size, head.size - csv->mark_size};
    struct error error;
    bool found = csv_dialect_find(&csv->dialect, head, at_end, csv->options, &error);
    if (!(found && csv->dialect.has_rows) && may_wait(csv, at_end))
        return;
    if (!found) {
        report(csv, &error, true);
        return;
    }
    begin_pass(csv, true);
    feed(csv, head, at_end);
    if (csv->is_file || csv->reader->stopped)
        return;
    if (!csv_columns_check_named(&csv->columns, &error) && may_wait(csv, at_end)) {
        csv_columns_clear(&csv->columns);
        csv->stage = GATHERING_HEAD;
    } else if (at_end || settle_columns(csv, false)) {
        begin_pass(csv, false);
        feed(csv, head, at_end);
    }
}

size_t reader_csv(struct reader *reader, struct text data, bool at_end)
{
    struct csv *csv = reader->csv;
    csv->reader = reader;
    size_t used = 0;
    if (csv->stage == GATHERING_HEAD) {
        size_t free_bytes = CSV_HEAD_BYTES - csv->head_size;
        used = data.size < free_bytes ? data.size : free_bytes;
        memcpy(csv->head + csv->head_size, data.data, used);
        csv->head_size += used;
        if (at_end || used == free_bytes || (csv->is_hurried && csv->head_size > csv->judged_size))
            read_head(csv, at_end && used == data.size);
    } else if (csv->stage == BETWEEN_PASSES) {
        if (data.size < csv->mark_size && !at_end)
            return 0;
        used = data.size < csv->mark_size ? data.size : csv->mark_size;
        begin_pass(csv, false);
    }
    if ((csv->stage == SURVEYING || csv->stage == READING) && !reader->stopped)
        feed(csv, (struct text){data.data + used, data.size - used}, at_end);
    csv->is_hurried = false;
    return data.size;
}

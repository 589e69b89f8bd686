/* libcsv counts no lines and bounds no cell, so it is fed a line at a time. It is strict, since a
 * quote left open would otherwise swallow the rows after it. */
#include "client/cli/readers/csv_rows.h"

#include <stdlib.h>

#include "client/cli/readers/csv_words.h"
#include "client/cli/readers/reader.h"

#define TOO_MANY_CELLS "the row is past the limit of 4096 cells"

static void reset_parser(struct csv_rows *rows)
{
    csv_free(&rows->parser);
    csv_init(&rows->parser, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_delim(&rows->parser, (unsigned char)rows->delimiter);
}

static void begin_row(struct csv_rows *rows)
{
    rows->row = (struct csv_row){.cells = rows->cells};
    rows->fed = rows->held = 0;
}

void csv_rows_begin(struct csv_rows *rows, char delimiter, csv_row_fn *take, void *context)
{
    rows->take = take;
    rows->context = context;
    rows->delimiter = delimiter;
    rows->line = 1;
    rows->last_row_line = rows->partial_size = 0;
    rows->stopped = rows->after_return = false;
    reset_parser(rows);
    begin_row(rows);
}

void csv_rows_free(struct csv_rows *rows)
{
    csv_free(&rows->parser);
}

static bool is_plain(char c)
{
    return c > ' ' && c <= '~';
}

static void end_cell(void *bytes, size_t size, void *context)
{
    struct csv_rows *rows = context;
    struct text cell = {size ? bytes : "", size};
    if (size > 0 && !(is_plain(cell.data[0]) && is_plain(cell.data[size - 1])))
        cell = reader_trim(cell);
    if (rows->row.count == CSV_MAX_COLUMNS) {
        if (cell.size > 0)
            rows->row.fault = TOO_MANY_CELLS;
        return;
    }
    cell.data = memcpy(rows->bytes + rows->held, cell.data, cell.size);
    rows->held += cell.size;
    rows->cells[rows->row.count++] = cell;
    if (cell.size > 0)
        rows->row.extent = rows->row.count;
}

static void end_row(struct csv_rows *rows)
{
    struct csv_row *row = &rows->row;
    if (row->fault)
        row->count = row->extent = 0;
    if (row->fault || row->extent > 0) {
        row->after_gap = row->line > rows->last_row_line + 1;
        rows->stopped = !rows->take(rows->context, row);
    }
    if (row->fault || row->extent > 0 || row->is_comment)
        rows->last_row_line = row->last_line;
    begin_row(rows);
}

static void end_delimited_row(int terminator, void *context)
{
    (void)terminator;
    struct csv_rows *rows = context;
    struct csv_row *row = &rows->row;
    row->is_comment |= text_opens_with(row->cells[0], "# ") ||
                       (row->count == 1 && text_equal(row->cells[0], text_of("#")));
    end_row(rows);
}

static void parse(struct csv_rows *rows, struct text text)
{
    if (!rows->row.fault && csv_parse(&rows->parser, text.data, text.size, end_cell,
                                      end_delimited_row, rows) < text.size)
        rows->row.fault = csv_error(&rows->parser) == CSV_EPARSE
                              ? "a quote is out of place: put the whole cell in quotes, and "
                                "double each quote inside it"
                              : "there is no memory for the row";
}

static void read_delimited(struct csv_rows *rows, struct text line, bool opens_row)
{
    struct csv_row *row = &rows->row;
    if (opens_row) {
        const char *end = line.data + line.size;
        line = text_trim(line.data, end, rows->delimiter == '\t' ? " " : " \t");
        if (line.size == 0 && !row->fault) { /* libcsv ends no row at a line of blanks */
            begin_row(rows);
            return;
        }
        line.size = (size_t)(end - line.data);
        const char *delimiter = memchr(line.data, rows->delimiter, line.size);
        row->is_prose = delimiter && delimiter + 1 < end && delimiter[1] == ' ';
        row->is_comment = text_opens_with(line, "# ");
    }
    parse(rows, line);
    parse(rows, text_of("\n"));
    if (row->is_comment) { /* its row has not ended, but a comment's quotes need not pair up */
        row->fault = NULL;
        row->extent = 0;
    }
    if (row->is_comment || row->fault) {
        reset_parser(rows);
        end_row(rows);
    }
}

static void read_words(struct csv_rows *rows, struct text line)
{
    if (!rows->row.fault && !csv_words_split(line, rows))
        rows->row.fault = TOO_MANY_CELLS;
    end_row(rows);
}

/* `line` has no line end. */
static void read_line(struct csv_rows *rows, struct text line)
{
    bool opens_row = rows->fed == 0;
    if (opens_row)
        rows->row.line = rows->line;
    rows->row.last_line = rows->line++;
    rows->fed += line.size + 1;
    if (rows->fed > CSV_MAX_ROW_BYTES)
        rows->row.fault = "the row is past the limit of 128 KiB, or a quote is left open";
    if (rows->delimiter == CSV_BLANKS)
        read_words(rows, line);
    else
        read_delimited(rows, line, opens_row);
}

/* Appends to the unfinished line. A line past the limit is cut one byte beyond it, so that it is
 * still refused as too long. */
static struct text extend_partial(struct csv_rows *rows, struct text more)
{
    size_t free_bytes = sizeof rows->partial - rows->partial_size;
    size_t size = more.size < free_bytes ? more.size : free_bytes;
    memcpy(rows->partial + rows->partial_size, more.data, size);
    rows->partial_size += size;
    return (struct text){rows->partial, rows->partial_size};
}

void csv_rows_feed(struct csv_rows *rows, struct text data, bool at_end)
{
    const char *at = data.data, *end = at + data.size;
    while (at < end && !rows->stopped) {
        if (rows->after_return && *at == '\n') {
            rows->after_return = false;
            at++;
            continue;
        }
        const char *stop = at;
        while (stop < end && *stop != '\n' && *stop != '\r')
            stop++;
        struct text line = {at, (size_t)(stop - at)};
        rows->after_return = stop < end && *stop == '\r';
        if (stop == end || rows->partial_size > 0)
            line = extend_partial(rows, line);
        if (stop == end)
            break;
        rows->partial_size = 0;
        read_line(rows, line);
        at = stop + 1;
    }
    if (at_end && !rows->stopped && rows->partial_size > 0)
        read_line(rows, (struct text){rows->partial, rows->partial_size});
    if (at_end && !rows->stopped && rows->fed > 0) {
        rows->row.fault = "a quote is never closed";
        end_row(rows);
    }
}

struct csv_row *csv_row_copy(const struct csv_row *row)
{
    const char *bytes = row->cells[0].data;
    const struct text *last = &row->cells[row->count - 1];
    size_t size = (size_t)(last->data - bytes) + last->size;
    size_t spans_size = row->spans ? row->count * sizeof *row->spans : 0;
    struct csv_row *copy =
        malloc(sizeof *row + row->count * sizeof *row->cells + spans_size + size);
    if (!copy)
        return NULL;
    struct text *cells = (struct text *)(copy + 1);
    *copy = *row;
    copy->cells = cells;
    if (row->spans)
        copy->spans = memcpy(cells + row->count, row->spans, spans_size);
    const char *copied = memcpy((char *)(cells + row->count) + spans_size, bytes, size);
    for (size_t i = 0; i < row->count; i++)
        cells[i] = (struct text){copied + (row->cells[i].data - bytes), row->cells[i].size};
    return copy;
}

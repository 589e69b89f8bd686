/* libcsv counts no lines and bounds no cell, so it is fed a line at a time. It is strict, since a
 * quote left open would otherwise swallow the rows after it. */
#include "client/cli/csv_rows.h"

#include "client/cli/reader.h"

static int is_never_space(unsigned char c)
{
    (void)c;
    return false;
}

static void reset_parser(struct csv_rows *rows)
{
    csv_free(&rows->parser);
    csv_init(&rows->parser, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_delim(&rows->parser, (unsigned char)rows->delimiter);
    if (rows->delimiter == ' ')
        csv_set_space_func(&rows->parser, is_never_space);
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
            rows->row.fault = "the row is past the limit of 4096 cells";
        return;
    }
    cell.data = memcpy(rows->bytes + rows->held, cell.data, cell.size);
    rows->held += cell.size;
    rows->cells[rows->row.count++] = cell;
    if (cell.size > 0)
        rows->row.extent = rows->row.count;
}

static void end_row(int terminator, void *context)
{
    (void)terminator;
    struct csv_rows *rows = context;
    if (rows->row.fault)
        rows->row.count = rows->row.extent = 0;
    if (rows->row.fault || rows->row.extent > 0)
        rows->stopped = !rows->take(rows->context, &rows->row);
    begin_row(rows);
}

static bool is_leading_blank(const struct csv_rows *rows, char c)
{
    return (c == ' ' || c == '\t') && c != rows->delimiter;
}

/* `part` is of one line, and includes its end if it has come. */
static void feed_part(struct csv_rows *rows, struct text part, bool ends_line)
{
    if (rows->fed == 0) {
        /* libcsv ends no row at a line of blanks. */
        while (part.size > 0 && is_leading_blank(rows, part.data[0]))
            part = (struct text){part.data + 1, part.size - 1};
        if (part.size == ends_line)
            return;
        rows->row.line = rows->line;
    }
    rows->row.last_line = rows->line;
    rows->fed += part.size;
    if (!rows->row.fault && rows->fed > CSV_MAX_ROW_BYTES)
        rows->row.fault = "the row is past the limit of 128 KiB, or a quote is left open";
    if (!rows->row.fault &&
        csv_parse(&rows->parser, part.data, part.size, end_cell, end_row, rows) < part.size)
        rows->row.fault = csv_error(&rows->parser) == CSV_EPARSE
                              ? "a quote is out of place: put the whole cell in quotes, and "
                                "double each quote inside it"
                              : "there is no memory for the row";
    if (ends_line && rows->row.fault) {
        reset_parser(rows);
        end_row(0, rows);
    }
}

static bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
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
        while (stop < end && !is_line_end(*stop))
            stop++;
        bool ends_line = stop < end;
        rows->after_return = ends_line && *stop == '\r';
        stop += ends_line;
        feed_part(rows, (struct text){at, (size_t)(stop - at)}, ends_line);
        rows->line += ends_line;
        at = stop;
    }
    if (!at_end || rows->stopped)
        return;
    if (!rows->row.fault && csv_fini(&rows->parser, end_cell, end_row, rows) != 0)
        rows->row.fault = "a quote is never closed";
    if (rows->row.fault)
        end_row(0, rows);
}

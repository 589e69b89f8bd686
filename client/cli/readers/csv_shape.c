#include "client/cli/readers/csv_shape.h"

#include <ctype.h>

#include "client/cli/readers/csv_cell.h"

static bool is_date(struct text cell)
{
    size_t separators = 0;
    for (size_t i = 0; i < cell.size; i++)
        separators += cell.data[i] == '/' || cell.data[i] == '-' || cell.data[i] == '.';
    return separators == 2 && isdigit((uint8_t)cell.data[0]);
}

/* sar opens its headers with the time of day, and iostat puts a date and a time above them. */
static bool is_time_of_day(const struct csv_row *row, size_t index)
{
    return index == 0 ? row->count > 1 : row->spans && is_date(row->cells[index - 1]);
}

struct csv_shape csv_shape_of(const struct csv_row *row)
{
    struct csv_shape shape = {0};
    for (size_t i = 0; i < row->extent; i++) {
        struct cell cell = cell_read(row->cells[i]);
        if (cell.kind == CELL_EMPTY)
            continue;
        shape.filled++;
        shape.numbers += cell.kind == CELL_NUMBER;
        shape.values +=
            cell.kind == CELL_DURATION ? !is_time_of_day(row, i) : cell.kind != CELL_TEXT;
        shape.has_digits |= isdigit((uint8_t)row->cells[i].data[0]) != 0;
    }
    return shape;
}

bool csv_shape_opens_with_time(const struct csv_row *header)
{
    struct text first = header->cells[0];
    return header->spans && first.size > 0 && isdigit((uint8_t)*first.data) &&
           cell_read(first).kind != CELL_NUMBER;
}

bool csv_shape_is_aside(const struct csv_row *row)
{
    if (row->spans && cell_is_one_of(row->cells[0], CELL_WORDS("@", "@type", "@target", "&")))
        return true;
    const size_t latest = 4; /* only a host, an interval and a time stand before the word */
    for (size_t i = 0; i < row->count && i < latest; i++)
        if (text_opens_with(row->cells[i], "LINUX-RESTART") ||
            (text_equal(row->cells[i], text_of("LINUX")) &&
             text_equal(csv_row_cell(row, i + 1), text_of("RESTART"))))
            return true;
    return false;
}

bool csv_shape_is_rule(const struct csv_row *row)
{
    bool is_long = false; /* one or two dashes mean that there is no value */
    for (const struct text *cell = row->cells; cell < row->cells + row->extent; cell++) {
        if (text_trim(cell->data, cell->data + cell->size, "-=+:").size > 0)
            return false;
        is_long |= cell->size > 2;
    }
    return is_long;
}

static bool is_unit(struct text cell)
{
    static const char *const units[] = {"%",    "W",    "C",        "K",       "V",  "A",    "J",
                                        "Hz",   "MHz",  "s",        "ms",      "us", "ns",   "ps",
                                        "B",    "kB",   "MB",       "MiB",     "GB", "MB/s", "Idx",
                                        "errs", "bool", "YYYYMMDD", "HH:MM:SS"};
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (text_equal(cell, text_of(units[i])))
            return true;
    return text_opens_with(cell, "[") || text_opens_with(cell, "(");
}

bool csv_shape_is_units(const struct csv_row *row)
{
    size_t units = 0;
    for (const struct text *cell = row->cells; cell < row->cells + row->extent; cell++)
        units += is_unit(text_trim(cell->data, cell->data + cell->size, "# "));
    return 2 * units > row->extent;
}

struct text csv_shape_find_totals(const struct csv_row *row)
{
    static const char *const labels[] = {
        "total",      "totals", "subtotal", "grand total", "sum",    "aggregated",
        "average",    "avg",    "mean",     "summe",       "gesamt", "totaal",
        "durchschn.", "totale", "moyenne",  "summary",     NULL};
    for (const struct text *cell = row->cells; cell < row->cells + row->extent; cell++) {
        if (cell->size == 0 || !isalpha((uint8_t)cell->data[0]))
            continue;
        struct text label = text_trim(cell->data, cell->data + cell->size, ": ");
        if (cell_is_one_of(label, labels))
            return label;
    }
    return text_of("");
}

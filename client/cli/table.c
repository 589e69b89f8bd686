#include "client/cli/table.h"

#include <assert.h>
#include <uniwidth.h>

#include "proto/key.h"

#define CELL_MAX_BYTES ((size_t)2 * KEY_MAX_BYTES)
#define GAP 2

static int cell_width(const char *cell)
{
    return u8_strwidth((const uint8_t *)cell, "UTF-8");
}

void table_start(struct table *table, FILE *out, const char *alignment)
{
    table->out = out;
    table->alignment = alignment;
    table->column_count = strlen(alignment);
    assert(table->column_count <= TABLE_MAX_COLUMNS);
    memset(table->widths, 0, sizeof table->widths);
    table->max_width = 0;
    table->used = 0;
}

void table_add(struct table *table, const char *const *cells)
{
    if (table->used + table->column_count * CELL_MAX_BYTES > sizeof table->cells)
        table_flush(table);
    for (size_t column = 0; column < table->column_count; column++) {
        const char *cell =
            text_escape(text_of(cells[column]), table->cells + table->used, CELL_MAX_BYTES);
        table->used += strlen(cell) + 1;
        int width = cell_width(cell);
        if (width > table->widths[column] && width <= TABLE_COLUMN_MAX_WIDTH)
            table->widths[column] = width;
    }
}

/* Returns the next row. Blanks are printed only before a cell, so that no line ends in them. */
static const char *print_row(const struct table *table, const char *cell)
{
    int start = 0, cursor = 0;
    for (size_t column = 0; column < table->column_count; column++) {
        int width = cell_width(cell), spare = table->widths[column] - width;
        int at = start + (table->alignment[column] == 'r' && spare > 0 ? spare : 0);
        bool fits =
            !table->max_width || !column || start + table->widths[column] <= table->max_width;
        if (*cell && fits) {
            if (cursor > 0 && cursor + GAP > at) {
                fputc('\n', table->out);
                cursor = 0;
            }
            fprintf(table->out, "%*s%s", at - cursor, "", cell);
            cursor = at + width;
        }
        start += table->widths[column] + GAP;
        cell += strlen(cell) + 1;
    }
    fputc('\n', table->out);
    return cell;
}

void table_flush(struct table *table)
{
    for (const char *row = table->cells; row < table->cells + table->used;)
        row = print_row(table, row);
    table->used = 0;
}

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

void table_widen(struct table *table, const char *const *cells)
{
    for (size_t column = 0; column < table->column_count; column++) {
        int width = cell_width(cells[column]);
        if (width > table->widths[column] && width <= TABLE_COLUMN_MAX_WIDTH)
            table->widths[column] = width;
    }
}

int table_width(const struct table *table)
{
    int width = -GAP;
    for (size_t column = 0; column < table->column_count; column++)
        width += GAP + table->widths[column];
    return width;
}

bool table_is_full(const struct table *table)
{
    return table->used + table->column_count * CELL_MAX_BYTES > sizeof table->cells;
}

void table_add(struct table *table, const char *const *cells)
{
    if (table_is_full(table))
        table_flush(table);
    const char *escaped[TABLE_MAX_COLUMNS] = {0};
    for (size_t column = 0; column < table->column_count; column++) {
        escaped[column] =
            text_escape(text_of(cells[column]), table->cells + table->used, CELL_MAX_BYTES);
        table->used += strlen(escaped[column]) + 1;
    }
    table_widen(table, escaped);
}

/* Blanks are printed only before a cell, so that no line ends in them. */
void table_print(struct table *table, const char *const *cells)
{
    int start = 0, cursor = 0;
    for (size_t column = 0; column < table->column_count; column++) {
        const char *cell = cells[column];
        assert(cell);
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
    }
    fputc('\n', table->out);
}

void table_flush(struct table *table)
{
    for (const char *at = table->cells; at < table->cells + table->used;) {
        const char *cells[TABLE_MAX_COLUMNS] = {0};
        for (size_t column = 0; column < table->column_count; column++) {
            cells[column] = at;
            at += strlen(at) + 1;
        }
        table_print(table, cells);
    }
    table->used = 0;
}

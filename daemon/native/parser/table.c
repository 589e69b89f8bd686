#include "daemon/native/parser/table.h"

/* With fewer rows, a column's two combines cost more than its scalar steps. */
#define FOLD_MIN_ROWS 16
#define BLOCK_COLUMNS 128

/* Some neighbouring columns of a table. */
struct block {
    const uint32_t *ids;
    bool f64;
    const void *values; /* doubles if `f64`, else floats */
    size_t rows, columns, stride;
};

static bool rows_check(size_t values, size_t columns, struct error *error)
{
    return values == 0 || (columns > 0 && values % columns == 0) ||
           error_set(error, REASON(BAD_REQUEST),
                     "a table's %zu values are not whole rows of its %zu columns", values, columns);
}

bool table_check(const Welford__Table *table, struct error *error)
{
    return rows_check(table->n_f64, table->n_ids, error) &&
           rows_check(table->n_f32, table->n_ids, error);
}

/* Adds the block with the SIMD fold. Returns false, with nothing counted, if a value is bad. */
static bool add_by_fold(const struct block *block, struct intake *intake, const uint32_t *slots)
{
    struct moments folded[BLOCK_COLUMNS];
    size_t rows = block->rows, columns = block->columns;
    for (size_t column = 0; column < columns; column++)
        folded[column] = MOMENTS_EMPTY;
    if (block->f64
            ? !intake->fold->columns_f64(block->values, rows, columns, block->stride, folded)
            : !intake->fold->columns_f32(block->values, rows, columns, block->stride, folded))
        return false;
    size_t value_size = block->f64 ? sizeof(double) : sizeof(float);
    for (size_t column = 0; column < columns; column++) {
        struct run run = {(const char *)block->values + column * value_size, !block->f64, rows,
                          block->stride, 1};
        intake_add_folded(intake, slots[block->ids[column]], &folded[column], &run);
    }
    return true;
}

static void add_singly(const struct block *block, struct intake *intake, const uint32_t *slots)
{
    for (size_t row = 0; row < block->rows; row++)
        for (size_t column = 0; column < block->columns; column++) {
            size_t at = row * block->stride + column;
            intake_add(intake, slots[block->ids[column]],
                       block->f64 ? ((const double *)block->values)[at]
                                  : ((const float *)block->values)[at]);
        }
}

static void add_values(const Welford__Table *table, bool f64, struct intake *intake,
                       const uint32_t *slots)
{
    size_t count = f64 ? table->n_f64 : table->n_f32;
    for (size_t first = 0; count > 0 && first < table->n_ids; first += BLOCK_COLUMNS) {
        struct block block = {
            .ids = table->ids + first,
            .f64 = f64,
            .values = f64 ? (const void *)(table->f64 + first) : table->f32 + first,
            .rows = count / table->n_ids,
            .columns = size_min(table->n_ids - first, BLOCK_COLUMNS),
            .stride = table->n_ids,
        };
        if (block.rows < FOLD_MIN_ROWS || !add_by_fold(&block, intake, slots))
            add_singly(&block, intake, slots);
    }
}

void table_set_columns(const uint32_t *ids, size_t count, bool are_columns, struct intake *intake,
                       const uint32_t *slots)
{
    for (size_t i = 0; i < count; i++)
        intake_set_column(intake, slots[id_at(ids, i)], are_columns);
}

void table_add(const Welford__Table *table, struct intake *intake, const uint32_t *slots)
{
    /* A table of one column is a plain series. */
    table_set_columns(table->ids, table->n_ids, table->n_ids > 1, intake, slots);
    add_values(table, true, intake, slots);
    add_values(table, false, intake, slots);
    table_set_columns(table->ids, table->n_ids, false, intake, slots);
}

#include "client/cli/readers/csv_block.h"

#include <math.h>
#include <stdlib.h>

bool csv_block_add(struct csv_block *block, const double *values, const char *const *tags)
{
    char *begin = block->tags + block->tag_bytes, *end = begin;
    for (; *tags; tags++)
        end = stpcpy(end, *tags) + 1;
    block->tag_bytes += (size_t)(end - begin);
    block->rows[block->count] =
        (struct csv_block_row){{begin, (size_t)(end - begin)}, block->count};
    memcpy(block->values + block->count++ * block->columns, values,
           block->columns * sizeof *values);
    bool fits_another_row = (block->count + 1) * block->columns <= BLOCK_VALUES &&
                            block->tag_bytes + KEY_MAX_BYTES <= BLOCK_TAG_BYTES;
    return fits_another_row || csv_block_send(block);
}

/* Rows of one group keep their order, which `last` depends on. */
static int compare_rows(const void *first, const void *second)
{
    const struct csv_block_row *a = first, *b = second;
    int order = text_compare(a->tags, b->tags);
    return order ? order : (a->index > b->index) - (a->index < b->index);
}

static bool send_group(struct csv_block *block, const struct csv_block_row *rows, size_t count)
{
    const char *tags[KEY_MAX_TAGS + 1], **tag = tags;
    for (size_t at = 0; at < rows->tags.size; at += strlen(*tag++) + 1)
        *tag = rows->tags.data + at;
    *tag = NULL;
    size_t gaps = 0;
    for (size_t row = 0; row < count; row++) {
        for (size_t column = 0; column < block->columns; column++) {
            double value = block->values[rows[row].index * block->columns + column];
            block->group[row * block->columns + column] = value;
            block->weights[row * block->columns + column] = !isnan(value);
            gaps += isnan(value) != 0;
        }
    }
    struct reader_table table = {block->names, tags,           block->group,
                                 count,        block->columns, gaps ? block->weights : NULL,
                                 gaps};
    return gaps == count * block->columns || block->sink->table(block->sink->context, &table);
}

bool csv_block_send(struct csv_block *block)
{
    size_t count = block->count;
    block->count = block->tag_bytes = 0;
    if (block->has_tag_columns)
        qsort(block->rows, count, sizeof *block->rows, compare_rows);
    for (size_t begin = 0, end = 0; begin < count; begin = end) {
        while (end < count && text_equal(block->rows[end].tags, block->rows[begin].tags))
            end++;
        if (!send_group(block, block->rows + begin, end - begin))
            return false;
    }
    return true;
}

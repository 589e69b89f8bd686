/* The sketches of a list of series, as a piece has them: one after the other, with their sizes. The
 * column may end before the list does, so a list with no sketches pays nothing for it. */
#pragma once

#include "daemon/base/alloc.h"
#include "daemon/stats/sketch.h"
#include "piece.pb-c.h"

/* All zero is empty. */
struct sketch_column {
    VEC(uint32_t) sizes;
    VEC(char) bytes;
};

/* Gives the series at `place` its sketch. Places must rise. */
static inline void sketch_column_add(struct sketch_column *column, size_t place, struct text sketch)
{
    if (sketch.size == 0)
        return;
    vec_extend(&column->sizes, place);
    vec_push(&column->sizes, (uint32_t)sketch.size);
    vec_append(&column->bytes, sketch.data, sketch.size);
}

static inline void sketch_column_free(struct sketch_column *column)
{
    vec_free(&column->sizes);
    vec_free(&column->bytes);
}

/* Points a Part, a Saved or a Bucket at the column. */
#define SKETCH_COLUMN_LEND(column, message)                                                        \
    ((message)->n_sketch_sizes = (column)->sizes.count,                                            \
     (message)->sketch_sizes = (column)->sizes.at,                                                 \
     (void)((message)->sketches =                                                                  \
                (ProtobufCBinaryData){(column)->bytes.count, (uint8_t *)(column)->bytes.at}))

struct sketch_reader {
    const uint32_t *sizes;
    size_t left;
    const char *bytes;
};

#define SKETCH_READER_OF(message)                                                                  \
    ((struct sketch_reader){(message)->sketch_sizes, (message)->n_sketch_sizes,                    \
                            (const char *)(message)->sketches.data})

static inline struct sketch_reader sketch_column_read(const struct sketch_column *column)
{
    return (struct sketch_reader){column->sizes.at, column->sizes.count, column->bytes.at};
}

/* The next series' sketch, which may be empty. */
static inline struct text sketch_reader_next(struct sketch_reader *reader)
{
    if (reader->left == 0)
        return NO_SKETCH;
    struct text sketch = {reader->bytes, *reader->sizes++};
    reader->bytes += sketch.size;
    reader->left--;
    return sketch;
}

#include "daemon/replica/sketches.h"

static void retire(struct cow *cow, const struct sketch *sketch)
{
    if (sketch && sketch_is_large(sketch))
        cow_retire(cow, sketch->large);
}

static void replace(struct cow *cow, struct sketches *sketches, uint32_t id, struct text bytes)
{
    struct sketch made =
        sketch_place(bytes, bytes.size > SKETCH_SMALL_BYTES ? cow_alloc(cow, bytes.size) : NULL);
    struct sketch *sketch = cow_array_write(cow, &sketches->array, id, sizeof *sketch);
    sketches->bytes += bytes.size - sketch_view(sketch).size;
    retire(cow, sketch);
    *sketch = made;
}

void sketches_add(struct cow *cow, struct sketches *sketches, uint32_t id, struct text newer)
{
    char out[SKETCH_MAX_BYTES];
    if (newer.size > 0)
        replace(cow, sketches, id, sketch_merge(sketches_read(sketches, id), newer, out));
}

void sketches_remove(struct cow *cow, struct sketches *sketches, uint32_t id)
{
    if (sketches_read(sketches, id).size > 0)
        replace(cow, sketches, id, NO_SKETCH);
}

void sketches_clear(struct cow *cow, struct sketches *sketches)
{
    for (uint32_t id = 0; id < sketches->array.table_count * COW_TABLE_ITEMS; id++)
        retire(cow, cow_array_read(&sketches->array, id, sizeof(struct sketch)));
    cow_array_clear(cow, &sketches->array);
    sketches->bytes = 0;
}

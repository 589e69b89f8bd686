#include "daemon/replica/sketches.h"

static void retire(struct cow *cow, const struct sketch *sketch)
{
    if (sketch && sketch_is_large(sketch))
        cow_retire(cow, sketch->large);
}

/* A sketch that has grown will mostly go on. A new head makes it smaller only for a while, so it
 * keeps its capacity. */
static size_t capacity_for(const struct sketch *older, size_t size)
{
    if (size <= sketch_capacity(older))
        return sketch_capacity(older);
    return sketch_view(older).size > 0 ? size_min(size + size / 4, SKETCH_MAX_BYTES) : size;
}

static void replace(struct cow *cow, struct sketches *sketches, struct sketch *sketch,
                    struct text bytes)
{
    size_t capacity = bytes.size > SKETCH_SMALL_BYTES ? capacity_for(sketch, bytes.size) : 0;
    struct sketch made = sketch_place(bytes, capacity ? cow_alloc(cow, capacity) : NULL, capacity);
    sketches->bytes += bytes.size - sketch_view(sketch).size;
    sketches->capacity += capacity - sketch_capacity(sketch);
    retire(cow, sketch);
    *sketch = made;
}

/* A snapshot has a sketch's size as it was, and reads no further. So it can share the sketch's
 * memory with what is appended later. */
void sketches_add(struct cow *cow, struct sketches *sketches, uint32_t id, struct text newer)
{
    if (newer.size == 0)
        return;
    char out[SKETCH_MAX_BYTES];
    struct sketch *sketch = cow_array_write(cow, &sketches->array, id, sizeof *sketch);
    if (sketch_append_in_place(sketch, newer))
        sketches->bytes += newer.size;
    else
        replace(cow, sketches, sketch, sketch_merge(sketch_view(sketch), newer, out));
}

void sketches_remove(struct cow *cow, struct sketches *sketches, uint32_t id)
{
    if (sketches_read(sketches, id).size > 0)
        replace(cow, sketches, cow_array_write(cow, &sketches->array, id, sizeof(struct sketch)),
                NO_SKETCH);
}

void sketches_clear(struct cow *cow, struct sketches *sketches)
{
    for (uint32_t id = 0; id < sketches->array.table_count * COW_TABLE_ITEMS; id++)
        retire(cow, cow_array_read(&sketches->array, id, sizeof(struct sketch)));
    cow_array_clear(cow, &sketches->array);
    sketches->bytes = sketches->capacity = 0;
}

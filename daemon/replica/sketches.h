/* Sketches by id, in copy-on-write memory. Only the pages of series that have one take memory. All
 * zero is empty. */
#pragma once

#include "daemon/replica/cow.h"
#include "daemon/stats/sketch.h"

struct sketches {
    struct cow_array array;
    size_t bytes;    /* of all the sketches */
    size_t capacity; /* the memory of the large ones, with their room to grow */
};

/* The bytes are valid until the next write, and in a snapshot for as long as that is held. */
static inline struct text sketches_read(const struct sketches *sketches, uint32_t id)
{
    const struct sketch *sketch = cow_array_read(&sketches->array, id, sizeof *sketch);
    return sketch ? sketch_view(sketch) : NO_SKETCH;
}

/* Call it some time before sketches_add of about `added` bytes. That reads the sketch's opening and
 * writes at its end. The more it adds, the likelier it is to read all, for a new head. */
PREFETCHER sketches_prefetch(const struct sketches *sketches, uint32_t id, size_t added)
{
    struct text sketch = sketches_read(sketches, id);
    for (size_t at = 0; at < size_min(sketch.size, size_min(8 * added, 1024)); at += 64)
        __builtin_prefetch(sketch.data + at);
    __builtin_prefetch(sketch.data + sketch.size);
}

void sketches_add(struct cow *cow, struct sketches *sketches, uint32_t id, struct text newer);
void sketches_remove(struct cow *cow, struct sketches *sketches, uint32_t id);
void sketches_clear(struct cow *cow, struct sketches *sketches);

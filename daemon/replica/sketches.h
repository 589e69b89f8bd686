/* Sketches by id, in copy-on-write memory. Only the pages of series that have one take memory. All
 * zero is empty. */
#pragma once

#include "daemon/replica/cow.h"
#include "daemon/stats/sketch.h"

struct sketches {
    struct cow_array array;
    size_t bytes;
};

/* The bytes are valid until the next write, and in a snapshot for as long as that is held. */
static inline struct text sketches_read(const struct sketches *sketches, uint32_t id)
{
    const struct sketch *sketch = cow_array_read(&sketches->array, id, sizeof *sketch);
    return sketch ? sketch_view(sketch) : NO_SKETCH;
}

/* Call it some time before sketches_add, which reads all of the old sketch. */
PREFETCHER sketches_prefetch(const struct sketches *sketches, uint32_t id)
{
    struct text sketch = sketches_read(sketches, id);
    for (size_t at = 0; at < size_min(sketch.size, 1024); at += 64)
        __builtin_prefetch(sketch.data + at);
}

void sketches_add(struct cow *cow, struct sketches *sketches, uint32_t id, struct text newer);
void sketches_remove(struct cow *cow, struct sketches *sketches, uint32_t id);
void sketches_clear(struct cow *cow, struct sketches *sketches);

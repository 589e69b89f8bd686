/* The sketches of an intake's slots, until the next seal.
 *
 * Counting one sample in a sketch would miss the cache, and cost more than its fold. So scattered
 * samples are only noted in a list. When that is full, or a seal needs them, they are sorted by
 * slot and counted a series at a time, in the same way as a long run. Among many series each has
 * few notes, so their sorted bins wait as a *pile*, and several piles are counted together. All
 * zero is empty. */
#pragma once

#include "daemon/base/alloc.h"
#include "daemon/intake/column.h"
#include "daemon/stats/counter.h"

struct slot_sketch {
    struct sketch sketch;
    uint32_t slot;
};

struct pile {
    int32_t *bins;
    uint32_t *starts; /* in `bins`, by the place of a sketch, and then their end */
    size_t place_count;
};

struct sketching {
    VEC(uint32_t) places; /* by slot: its place in `sketches` plus one, or 0 */
    VEC(struct slot_sketch) sketches;

    uint32_t *noted_slots;
    double *noted_values;
    size_t noted, capacity;
    VEC(struct pile) piles;

    struct counter counter;
    uint32_t counting; /* the place, plus one, of the sketch that the counter has; or 0 */
};

/* Samples of one series, each `stride` values after the one before. They need not be
 * aligned. */
struct run {
    const void *values;
    bool is_f32;
    size_t count, stride;
    double weight;
};

static inline double run_value(const struct run *run, size_t i)
{
    return run->is_f32 ? f32_at(run->values, i * run->stride)
                       : f64_at(run->values, i * run->stride);
}

/* For sketching_note alone. */
void sketching_make_room(struct sketching *sketching, const struct fold *fold);

/* Adds a valid sample of weight 1. */
static inline void sketching_note(struct sketching *sketching, const struct fold *fold,
                                  uint32_t slot, double value)
{
    if (__builtin_expect(sketching->noted == sketching->capacity, false))
        sketching_make_room(sketching, fold);
    sketching->noted_slots[sketching->noted] = slot;
    sketching->noted_values[sketching->noted++] = value;
}

/* The run's values must be valid. One with a weight other than 1 must have the stride 1. */
void sketching_add_run(struct sketching *sketching, const struct fold *fold, uint32_t slot,
                       const struct run *run);
void sketching_add_sketch(struct sketching *sketching, uint32_t slot, struct text sketch);

/* To empty it, take each slot's sketch once, and then call sketching_clear. A sketch is made only
 * now, so if the caller frees each before it takes the next, one block of memory serves all. */
struct sketch sketching_take(struct sketching *sketching, const struct fold *fold, uint32_t slot);

void sketching_clear(struct sketching *sketching);
void sketching_free(struct sketching *sketching);

/* A sketch is what a series keeps beside its moments: a histogram of its samples, for quantiles, or
 * the members of a set, for a distinct count. Two of one kind merge with no loss. A sketch is a
 * string of bytes, so all other code only copies it, and no bytes are an empty one. histogram.h and
 * distinct.h read it. Pure, and the same bits on every machine. */
#pragma once

#include <stdint.h>

#include "daemon/base/alloc.h"
#include "proto/text.h"

#define SKETCH_MAX_BYTES (52u << 10)
#define SKETCH_SMALL_BYTES 15
#define SKETCH_IS_LARGE UINT8_MAX
#define NO_SKETCH ((struct text){"", 0})

/* Holds a sketch: a small one in place, and a large one on the heap. All zero is empty. */
struct sketch {
    union {
        struct {
            char bytes[SKETCH_SMALL_BYTES];
            uint8_t small_size; /* or SKETCH_IS_LARGE */
        };
        struct {
            char *large;
            uint16_t large_size, capacity;
        };
    };
};
_Static_assert(sizeof(struct sketch) == 16, "a sketch of five samples takes 16 bytes");
_Static_assert(SKETCH_MAX_BYTES <= UINT16_MAX, "each size fits");

static inline bool sketch_is_large(const struct sketch *sketch)
{
    return sketch->small_size == SKETCH_IS_LARGE;
}

/* The sketch's bytes, which are valid until it changes or moves. */
static inline struct text sketch_view(const struct sketch *sketch)
{
    return sketch_is_large(sketch) ? (struct text){sketch->large, sketch->large_size}
                                   : (struct text){sketch->bytes, sketch->small_size};
}

/* The memory that the sketch has outside its holder. */
static inline size_t sketch_capacity(const struct sketch *sketch)
{
    return sketch_is_large(sketch) ? sketch->capacity : 0;
}

/* Copies the bytes into a holder. `memory` has room for `capacity` bytes, from their size to
 * SKETCH_MAX_BYTES. It may be NULL for up to SKETCH_SMALL_BYTES. */
struct sketch sketch_place(struct text bytes, char *memory, size_t capacity);

/* Each of these makes a small sketch. The value must be valid, and the weight above 0. */
struct sketch sketch_of_sample(double value, double weight);
struct sketch sketch_of_member(struct text member);

bool sketch_is_set(struct text sketch);

/* Merges `newer` in, if that only adds bytes and they fit the sketch's memory. */
bool sketch_append_in_place(struct sketch *into, struct text newer);

/* Returns the sketch of both, which is one of the two or lies in `out`. With whole weights, any
 * order of merging gives the same bins and weights. */
struct text sketch_merge(struct text older, struct text newer, char out[SKETCH_MAX_BYTES]);

PREFETCHER sketch_prefetch(const struct sketch *sketch)
{
    if (sketch_is_large(sketch)) {
        __builtin_prefetch(sketch->large);
        __builtin_prefetch(sketch->large + sketch->large_size);
    }
}

/* A capacity for a large sketch of this size. It doubles, so that appending seldom moves one. */
size_t sketch_doubled_capacity(size_t size);

/* These three keep a large sketch on the heap, in up to SKETCH_MAX_GROWTH times its size. They free
 * and move that memory, so they must not get a sketch that sketch_place has put elsewhere. */
#define SKETCH_MAX_GROWTH 2
void sketch_combine(struct sketch *into, struct text newer);
void sketch_replace(struct sketch *sketch, struct text bytes);
void sketch_free(struct sketch *sketch);

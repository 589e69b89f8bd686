/* Allocation and growing arrays, for any thread. Running out of memory ends the process. That is
 * safe because what was acknowledged is already committed, and rare because every queue is
 * bounded. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Starts a function that only prefetches. GCC sees no effect in one, and drops each call that it
 * has not inlined early. */
#define PREFETCHER static inline __attribute__((always_inline)) void

#define LENGTH(array) (sizeof(array) / sizeof *(array))

void *must_alloc(size_t size) __attribute__((returns_nonnull, malloc));
void *must_zalloc(size_t size) __attribute__((returns_nonnull, malloc));
/* Aligns the memory to a cache line of 64 bytes. `size` must be a multiple of that. */
void *must_alloc_aligned(size_t size) __attribute__((returns_nonnull, malloc));
void *must_realloc(void *memory, size_t size) __attribute__((returns_nonnull));
void *must_copy(const void *memory, size_t size) __attribute__((returns_nonnull, malloc));

static inline char *must_copy_string(const char *string)
{
    return must_copy(string, strlen(string) + 1);
}

/* A growing array, which is empty when zeroed. The macros evaluate `vec` more than once. */
#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *at;                                                                                  \
        size_t count, capacity;                                                                    \
    }

void *vec_grow(void *at, size_t *capacity, size_t wanted, size_t item_size)
    __attribute__((returns_nonnull));

#define VEC_ITEM_SIZE(vec) sizeof(__typeof__(*(vec)->at))

#define vec_reserve(vec, wanted)                                                                   \
    ((void)((vec)->at && (wanted) <= (vec)->capacity                                               \
                ? NULL                                                                             \
                : ((vec)->at =                                                                     \
                       vec_grow((vec)->at, &(vec)->capacity, wanted, VEC_ITEM_SIZE(vec)))))

#define vec_push(vec, ...)                                                                         \
    (vec_reserve(vec, (vec)->count + 1), (vec)->at[(vec)->count] = (__VA_ARGS__),                  \
     (void)(vec)->count++)

#define vec_append(vec, items, n)                                                                  \
    (vec_reserve(vec, (vec)->count + (n)),                                                         \
     memcpy((vec)->at + (vec)->count, items, (n)*VEC_ITEM_SIZE(vec)), (void)((vec)->count += (n)))

/* Appends zeroed items until there are at least `n`. */
#define vec_extend(vec, n)                                                                         \
    do {                                                                                           \
        if ((n) > (vec)->count) {                                                                  \
            vec_reserve(vec, n);                                                                   \
            memset((vec)->at + (vec)->count, 0, ((n) - (vec)->count) * VEC_ITEM_SIZE(vec));        \
            (vec)->count = (n);                                                                    \
        }                                                                                          \
    } while (0)

#define vec_insert(vec, place, ...)                                                                \
    do {                                                                                           \
        vec_reserve(vec, (vec)->count + 1);                                                        \
        memmove((vec)->at + (place) + 1, (vec)->at + (place),                                      \
                ((vec)->count++ - (place)) * VEC_ITEM_SIZE(vec));                                  \
        (vec)->at[place] = (__VA_ARGS__);                                                          \
    } while (0)

/* Removes `n` items from `first` on, and keeps the order. */
#define vec_remove(vec, first, n)                                                                  \
    do {                                                                                           \
        if ((n) > 0) {                                                                             \
            (vec)->count -= (n);                                                                   \
            memmove((vec)->at + (first), (vec)->at + (first) + (n),                                \
                    ((vec)->count - (first)) * VEC_ITEM_SIZE(vec));                                \
        }                                                                                          \
    } while (0)

#define vec_free(vec)                                                                              \
    (free((vec)->at), (vec)->at = NULL, (void)((vec)->count = (vec)->capacity = 0))

static inline size_t size_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t size_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline int64_t int64_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t int64_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

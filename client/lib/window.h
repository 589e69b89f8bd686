/* The batches that are sealed and not yet settled, oldest first, and the memory for more. A batch
 * is settled when it is acknowledged or given up as in doubt. Pure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BATCH_MAX_BYTES ((size_t)256 << 10)

struct batch {
    struct batch *next;
    uint64_t samples;
    uint64_t invalid; /* the values that it reports, if it has no samples */
    size_t size, capacity;
    uint8_t frame[];
};

struct window {
    struct batch *oldest, *newest;
    struct batch *spares; /* of full capacity, kept because fresh pages cost more than a copy */
    size_t spare_count, reserved;
    size_t bytes, max_bytes;
    uint64_t samples, invalid;
    uint64_t sealed, settled; /* serials: batches count from 1 over the handle's life */
};

/* Returns NULL if memory runs out. */
struct batch *batch_new(size_t capacity);

static inline size_t batch_bytes(const struct batch *batch)
{
    return sizeof *batch + batch->capacity;
}

/* Whether `count` more batches fit, beside the one that is being filled. */
bool window_can_hold(const struct window *window, size_t count);

/* Makes sure that the next `count` calls of window_add cannot fail. Returns false if memory runs
 * out. */
bool window_reserve(struct window *window, size_t count);

/* Queues a batch of full capacity, or a copy of it, and returns the batch to fill next. */
struct batch *window_add(struct window *window, struct batch *batch);

/* Drops the oldest batch, and returns the number of its samples. */
uint64_t window_settle(struct window *window);

void window_free(struct window *window);

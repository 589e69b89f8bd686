/* A batch, which is one frame of samples, and a queue of batches. Pure. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define BATCH_MAX_BYTES ((size_t)256 << 10)

struct batch {
    struct batch *next;          /* in its queue */
    struct batch *older, *newer; /* among all the window's batches, in the order of sealing */
    uint64_t serial;             /* batches count from 1 over the handle's life */
    uint64_t samples;
    uint64_t invalid;                        /* the values that it reports, if it has no samples */
    uint64_t samples_before, invalid_before; /* in all the batches sealed before it */
    size_t size, capacity;
    uint8_t frame[];
};

struct queue {
    struct batch *first, *last;
    size_t bytes;
    uint64_t samples;
};

/* Returns NULL if memory runs out. */
struct batch *batch_new(size_t capacity);

static inline size_t batch_bytes(const struct batch *batch)
{
    return sizeof *batch + batch->capacity;
}

void queue_append(struct queue *queue, struct batch *batch);
struct batch *queue_take_first(struct queue *queue);

/* Moves the batches after `kept`, or all if that is NULL, to the front of `to`. */
void queue_give_back(struct queue *queue, struct batch *kept, struct queue *to);

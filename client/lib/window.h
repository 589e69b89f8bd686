/* The batches that are sealed and not yet settled, and the memory for more. A batch is settled when
 * it is acknowledged or given up as in doubt.
 *
 * The window owns every batch. Each is also in one queue: in `unsent`, or in that of the stream
 * that took it. Since streams go to different servers, batches settle in any order. Pure. */
#pragma once

#include <stdbool.h>

#include "client/lib/batch.h"

struct window {
    struct batch *oldest, *newest;
    struct queue unsent;
    struct batch *spares; /* of full capacity, kept because fresh pages cost more than a copy */
    size_t spare_count, reserved;
    size_t bytes, max_bytes;
    size_t failover_bytes; /* if above `max_bytes`, unsent batches may fill the window up to this */
    size_t stranded_bytes; /* of the batches that wait for a server that the handle has left */
    uint64_t samples, invalid;
    uint64_t sealed, settled; /* serials: the latest, and the one up to which all are settled */
    uint64_t sealed_samples, sealed_invalid; /* over the handle's life */
};

/* The most bytes that the window may hold now. */
size_t window_limit_bytes(const struct window *window);

/* Whether `count` more batches fit, beside the one that is being filled. */
bool window_can_hold(const struct window *window, size_t count);

/* Makes sure that the next `count` calls of window_add cannot fail. Returns false if memory runs
 * out. */
bool window_reserve(struct window *window, size_t count);

/* Queues a batch of full capacity, or a copy of it, and returns the batch to fill next. */
struct batch *window_add(struct window *window, struct batch *batch);

/* Drops a batch that has been taken off its queue, and returns the number of its samples. */
uint64_t window_settle(struct window *window, struct batch *batch);

void window_free(struct window *window);

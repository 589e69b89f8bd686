#include "client/lib/window.h"

#include <stdlib.h>
#include <string.h>

struct batch *batch_new(size_t capacity)
{
    struct batch *batch = malloc(sizeof *batch + capacity);
    if (batch)
        *batch = (struct batch){.capacity = capacity};
    return batch;
}

bool window_can_hold(const struct window *window, size_t count)
{
    return window->bytes < window->max_bytes &&
           count < (window->max_bytes - window->bytes) / (sizeof(struct batch) + BATCH_MAX_BYTES);
}

static void put_spare(struct window *window, struct batch *batch)
{
    batch->next = window->spares;
    window->spares = batch;
    window->spare_count++;
}

static struct batch *take_spare(struct window *window)
{
    struct batch *batch = window->spares;
    window->spares = batch->next;
    window->spare_count--;
    return batch;
}

bool window_reserve(struct window *window, size_t count)
{
    window->reserved = count;
    /* Spares count against the bound too. */
    while (window->spare_count > count && !window_can_hold(window, window->spare_count))
        free(take_spare(window));
    while (window->spare_count < count) {
        struct batch *batch = batch_new(BATCH_MAX_BYTES);
        if (!batch)
            return false;
        put_spare(window, batch);
    }
    return true;
}

struct batch *window_add(struct window *window, struct batch *batch)
{
    /* A slow caller seals ten small batches a second, and an outage must not fill the window with
     * their empty space. Each also gives back a spare that a burst left. */
    struct batch *queued = batch->size < BATCH_MAX_BYTES / 2 ? batch_new(batch->size) : NULL;
    if (queued) {
        queued->samples = batch->samples;
        queued->invalid = batch->invalid;
        queued->size = batch->size;
        memcpy(queued->frame, batch->frame, batch->size);
        if (window->spare_count > window->reserved)
            free(take_spare(window));
    } else {
        queued = batch;
        batch = take_spare(window);
    }
    queued->next = NULL;
    *(window->oldest ? &window->newest->next : &window->oldest) = queued;
    window->newest = queued;
    window->bytes += batch_bytes(queued);
    window->samples += queued->samples;
    window->invalid += queued->invalid;
    window->sealed++;
    return batch;
}

uint64_t window_settle(struct window *window)
{
    struct batch *batch = window->oldest;
    uint64_t samples = batch->samples;
    window->oldest = batch->next;
    window->bytes -= batch_bytes(batch);
    window->samples -= samples;
    window->invalid -= batch->invalid;
    window->settled++;
    if (batch->capacity == BATCH_MAX_BYTES)
        put_spare(window, batch);
    else
        free(batch);
    return samples;
}

void window_free(struct window *window)
{
    while (window->oldest)
        window_settle(window);
    while (window->spares)
        free(take_spare(window));
}

#include "client/lib/window.h"

#include <stdlib.h>
#include <string.h>

/* Stranded batches are held beside the window, or a server that reads and never acknowledges would
 * leave no space for the next server's batches. A stream strands one window at most. */
#define STRANDED_MAX_WINDOWS 3

static size_t with_stranded(const struct window *window, size_t bytes)
{
    size_t stranded = window->stranded_bytes / STRANDED_MAX_WINDOWS < window->max_bytes
                          ? window->stranded_bytes
                          : STRANDED_MAX_WINDOWS * window->max_bytes;
    return bytes < SIZE_MAX - stranded ? bytes + stranded : SIZE_MAX;
}

size_t window_limit_bytes(const struct window *window)
{
    return with_stranded(window, window->failover_bytes > window->max_bytes ? window->failover_bytes
                                                                            : window->max_bytes);
}

static bool fits(const struct window *window, size_t count, size_t limit_bytes)
{
    return window->bytes < limit_bytes &&
           count < (limit_bytes - window->bytes) / (sizeof(struct batch) + BATCH_MAX_BYTES);
}

bool window_can_hold(const struct window *window, size_t count)
{
    return fits(window, count, window_limit_bytes(window));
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
    /* Spares count against the bound too, and the memory of a failover is given back after it. */
    size_t limit_bytes = with_stranded(window, window->max_bytes);
    while (window->spare_count > count && !fits(window, window->spare_count, limit_bytes))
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
    queued->serial = ++window->sealed;
    queued->samples_before = window->sealed_samples;
    queued->invalid_before = window->sealed_invalid;
    queued->older = window->newest;
    queued->newer = NULL;
    *(window->newest ? &window->newest->newer : &window->oldest) = queued;
    window->newest = queued;
    queue_append(&window->unsent, queued);
    window->bytes += batch_bytes(queued);
    window->samples += queued->samples;
    window->invalid += queued->invalid;
    window->sealed_samples += queued->samples;
    window->sealed_invalid += queued->invalid;
    return batch;
}

uint64_t window_settle(struct window *window, struct batch *batch)
{
    uint64_t samples = batch->samples;
    *(batch->older ? &batch->older->newer : &window->oldest) = batch->newer;
    *(batch->newer ? &batch->newer->older : &window->newest) = batch->older;
    window->bytes -= batch_bytes(batch);
    window->samples -= samples;
    window->invalid -= batch->invalid;
    window->settled = window->oldest ? window->oldest->serial - 1 : window->sealed;
    if (batch->capacity == BATCH_MAX_BYTES)
        put_spare(window, batch);
    else
        free(batch);
    return samples;
}

void window_free(struct window *window)
{
    for (struct batch *batch = window->oldest, *newer; batch; batch = newer) {
        newer = batch->newer;
        free(batch);
    }
    while (window->spares)
        free(take_spare(window));
}

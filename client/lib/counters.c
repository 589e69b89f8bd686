/* The calls that say what became of a handle's samples. */
#include "client/lib/handle.h"

static uint64_t samples_in_flight(const struct route *route)
{
    uint64_t samples = 0;
    for (size_t i = 0; i < route->count; i++)
        samples += route->streams[i].samples_in_flight;
    return samples;
}

uint64_t welford_count(const welford *handle, welford_counter counter)
{
    if (!handle || handle->open_failure)
        return 0;
    const struct tally *tally = &handle->tally;
    const struct window *window = &handle->window;
    uint64_t held = window->samples + buffer_samples(&handle->buffer);
    switch (counter) {
    case WELFORD_COUNT_ACCEPTED:
        return tally->acknowledged + tally->refused_by_node + tally->in_doubt + held;
    case WELFORD_COUNT_ACKNOWLEDGED:
        return tally->acknowledged;
    case WELFORD_COUNT_REFUSED_BY_NODE:
        return tally->refused_by_node;
    case WELFORD_COUNT_IN_DOUBT:
        return tally->in_doubt;
    case WELFORD_COUNT_IN_FLIGHT:
        return samples_in_flight(&handle->route);
    case WELFORD_COUNT_UNSENT:
        return held - samples_in_flight(&handle->route);
    case WELFORD_COUNT_REFUSED_BY_LIBRARY:
        return tally->refused_by_library;
    case WELFORD_COUNT_RECONNECTS:
        return tally->reconnects;
    case WELFORD_COUNT_INVALID:
        return tally->invalid;
    case WELFORD_COUNT_INVALID_PENDING:
        return handle->invalid.values + window->invalid;
    case WELFORD_COUNT_INVALID_IN_DOUBT:
        return tally->invalid_in_doubt;
    case WELFORD_COUNT_STRANDED:
        return window->samples - window->unsent.samples -
               route_leader(&handle->route)->batches.samples;
    }
    return 0;
}

/* Returns how many of the `count` items that follow `before` others are among the `first`. */
static uint64_t overlap(uint64_t before, uint64_t count, uint64_t first)
{
    if (first <= before)
        return 0;
    return first - before < count ? first - before : count;
}

static uint64_t queue_overlap(const struct queue *queue, bool invalid, uint64_t first)
{
    uint64_t count = 0;
    for (const struct batch *batch = queue->first; batch; batch = batch->next)
        count += invalid ? overlap(batch->invalid_before, batch->invalid, first)
                         : overlap(batch->samples_before, batch->samples, first);
    return count;
}

uint64_t welford_count_pending(const welford *handle, welford_counter counter, uint64_t first,
                               bool with_stranded)
{
    bool invalid = counter == WELFORD_COUNT_INVALID;
    if (!handle || handle->open_failure || (!invalid && counter != WELFORD_COUNT_ACCEPTED))
        return 0;
    const struct window *window = &handle->window;
    uint64_t count = invalid
                         ? overlap(window->sealed_invalid, handle->invalid.values, first)
                         : overlap(window->sealed_samples, buffer_samples(&handle->buffer), first);
    count += queue_overlap(&window->unsent, invalid, first);
    for (size_t i = 0; i < handle->route.count; i++) {
        const struct stream *stream = &handle->route.streams[i];
        if (with_stranded || stream->leads)
            count += queue_overlap(&stream->batches, invalid, first);
    }
    return count;
}

const struct welford_refusal *welford_refusal_at(const welford *handle, size_t index)
{
    return handle && index < handle->tally.reason_count ? &handle->tally.reasons[index].refusal
                                                        : NULL;
}

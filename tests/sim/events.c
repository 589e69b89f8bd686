#include "tests/sim/events.h"

static bool is_before(const struct event *a, const struct event *b)
{
    return a->at_us != b->at_us ? a->at_us < b->at_us : a->order < b->order;
}

void events_add(struct events *events, int64_t at_us, struct event event)
{
    event.at_us = at_us > events->now_us ? at_us : events->now_us;
    event.order = events->added++;
    vec_push(&events->heap, event);
    struct event *heap = events->heap.at;
    size_t at = events->heap.count - 1;
    for (; at > 0 && is_before(&event, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = event;
}

bool events_take(struct events *events, int64_t until_us, struct event *event)
{
    struct event *heap = events->heap.at;
    if (events->heap.count == 0 || heap[0].at_us > until_us)
        return false;
    *event = heap[0];
    events->now_us = event->at_us;
    size_t count = --events->heap.count, at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &heap[count]))
            break;
        heap[at] = heap[child];
    }
    heap[at] = heap[count];
    return true;
}

void events_clear(struct events *events)
{
    for (size_t i = 0; i < events->heap.count; i++)
        piece_release(events->heap.at[i].piece);
    vec_free(&events->heap);
}

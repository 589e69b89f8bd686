#include "client/lib/batch.h"

#include <stdlib.h>

struct batch *batch_new(size_t capacity)
{
    struct batch *batch = malloc(sizeof *batch + capacity);
    if (batch)
        *batch = (struct batch){.capacity = capacity};
    return batch;
}

static void count_in(struct queue *queue, const struct batch *batch)
{
    queue->bytes += batch_bytes(batch);
    queue->samples += batch->samples;
}

static void count_out(struct queue *queue, const struct batch *batch)
{
    queue->bytes -= batch_bytes(batch);
    queue->samples -= batch->samples;
}

void queue_append(struct queue *queue, struct batch *batch)
{
    batch->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = batch;
    queue->last = batch;
    count_in(queue, batch);
}

struct batch *queue_take_first(struct queue *queue)
{
    struct batch *batch = queue->first;
    queue->first = batch->next;
    count_out(queue, batch);
    return batch;
}

void queue_give_back(struct queue *queue, struct batch *kept, struct queue *to)
{
    struct batch **rest = kept ? &kept->next : &queue->first;
    if (!*rest)
        return;
    for (const struct batch *batch = *rest; batch; batch = batch->next) {
        count_out(queue, batch);
        count_in(to, batch);
    }
    if (!to->first)
        to->last = queue->last;
    queue->last->next = to->first;
    to->first = *rest;
    *rest = NULL;
    queue->last = kept;
}

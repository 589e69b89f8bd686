/* Something that a worker does later. A task waits in at most one of the worker's queues. */
#pragma once

#include <stddef.h>
#include <sys/queue.h>

/* The struct of `type` whose `member` is at `pointer`. */
#define OWNER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

TAILQ_HEAD(tasks, task);

struct task {
    void (*run)(struct task *task);
    struct tasks *queue;
    TAILQ_ENTRY(task) link;
};

static inline void task_cancel(struct task *task)
{
    if (task->queue)
        TAILQ_REMOVE(task->queue, task, link);
    task->queue = NULL;
}

static inline void task_queue(struct task *task, struct tasks *queue)
{
    task_cancel(task);
    task->queue = queue;
    TAILQ_INSERT_TAIL(queue, task, link);
}

/* The queue must not be empty. */
static inline void tasks_run_first(struct tasks *queue)
{
    struct task *task = TAILQ_FIRST(queue);
    task_cancel(task);
    task->run(task);
}

static inline void tasks_move(struct tasks *from, struct tasks *to)
{
    while (!TAILQ_EMPTY(from))
        task_queue(TAILQ_FIRST(from), to);
}

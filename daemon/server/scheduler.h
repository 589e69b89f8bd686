/* Runs a worker's tasks: the steps of long answers and pushes, and whatever waits for an event.
 * One task runs in each turn of the loop, so that none holds up the reading of samples. */
#pragma once

#include <stddef.h>
#include <sys/queue.h>
#include <uv.h>

/* The struct of `type` whose `member` is at `pointer`. */
#define OWNER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* What a task can wait for. */
enum wakeup {
    SOON, /* its turn */
    NEXT_EPOCH,
    NEXT_COMMIT,
    SHORTLY,   /* within 10 ms */
    NEXT_TICK, /* within half a second */
    WAKEUP_COUNT,
};

/* A task waits in at most one queue. Its owner sets `run`, and cancels it before freeing it. */
struct task {
    void (*run)(struct task *task);
    struct tasks *queue; /* NULL while it is not scheduled */
    TAILQ_ENTRY(task) link;
};

struct scheduler {
    TAILQ_HEAD(tasks, task) queues[WAKEUP_COUNT];
    uv_idle_t turn;
    uv_timer_t short_timer;
};

void scheduler_init(struct scheduler *scheduler, uv_loop_t *loop);

/* Replaces whatever the task was waiting for. */
void scheduler_add(struct scheduler *scheduler, struct task *task, enum wakeup wakeup);

/* Gives a turn to each task that waits for `wakeup`, which is not SOON. */
void scheduler_wake(struct scheduler *scheduler, enum wakeup wakeup);

void task_cancel(struct task *task);

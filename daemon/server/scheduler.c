#include "daemon/server/scheduler.h"

#define SHORTLY_MS 10

void scheduler_init(struct scheduler *scheduler, uv_loop_t *loop)
{
    for (size_t i = 0; i < WAKEUP_COUNT; i++)
        TAILQ_INIT(&scheduler->queues[i]);
    uv_idle_init(loop, &scheduler->turn);
    uv_timer_init(loop, &scheduler->short_timer);
}

void task_cancel(struct task *task)
{
    if (task->queue)
        TAILQ_REMOVE(task->queue, task, link);
    task->queue = NULL;
}

static void on_turn(uv_idle_t *turn)
{
    struct tasks *ready = &OWNER_OF(turn, struct scheduler, turn)->queues[SOON];
    struct task *task = TAILQ_FIRST(ready);
    if (task) {
        task_cancel(task);
        task->run(task);
    }
    if (TAILQ_EMPTY(ready))
        uv_idle_stop(turn);
}

static void on_short_timer(uv_timer_t *timer)
{
    scheduler_wake(OWNER_OF(timer, struct scheduler, short_timer), SHORTLY);
}

void scheduler_add(struct scheduler *scheduler, struct task *task, enum wakeup wakeup)
{
    task_cancel(task);
    task->queue = &scheduler->queues[wakeup];
    TAILQ_INSERT_TAIL(task->queue, task, link);
    if (wakeup == SOON)
        uv_idle_start(&scheduler->turn, on_turn);
    else if (wakeup == SHORTLY && !uv_is_active((uv_handle_t *)&scheduler->short_timer))
        uv_timer_start(&scheduler->short_timer, on_short_timer, SHORTLY_MS, 0);
}

void scheduler_wake(struct scheduler *scheduler, enum wakeup wakeup)
{
    while (!TAILQ_EMPTY(&scheduler->queues[wakeup]))
        scheduler_add(scheduler, TAILQ_FIRST(&scheduler->queues[wakeup]), SOON);
}

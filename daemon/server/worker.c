#include "daemon/server/worker.h"

#include "daemon/base/log.h"
#include "daemon/base/system.h"
#include "daemon/http/http.h"
#include "daemon/native/parser/session.h"
#include "daemon/server/connection.h"
#include "daemon/server/lease.h"
#include "daemon/server/loop.h"
#include "daemon/server/question.h"
#include "daemon/statsd/statsd.h"

#define SEAL_WITHIN_MS 100
#define SEAL_UNACKNOWLEDGED_WITHIN_MS 1000
#define LARGE_SEAL_SERIES 8192
#define LULL_MS 2
#define SHORTLY_MS 10
#define STOP_WITHIN_MS 500

/* While the store is busy, samples go on folding into the next delta, which does not grow with
 * their number. A round or a bucket's edge may pass this bound, and only a failing disk makes it
 * meet its own. */
#define MAX_SEALS_UNCOMMITTED 2
#define MAX_SEALS_UNCOMMITTED_IF_URGENT 4

/* ---- Tasks ---- */

static void on_turn(uv_idle_t *turn)
{
    struct tasks *soon = &((struct worker *)turn->data)->tasks[SOON];
    if (!TAILQ_EMPTY(soon))
        tasks_run_first(soon);
    if (TAILQ_EMPTY(soon))
        uv_idle_stop(turn);
}

static void wake_tasks(struct worker *worker, enum wakeup wakeup)
{
    if (wakeup != SOON)
        tasks_move(&worker->tasks[wakeup], &worker->tasks[SOON]);
    if (!TAILQ_EMPTY(&worker->tasks[SOON]))
        uv_idle_start(&worker->turn, on_turn);
}

static void on_short_timer(uv_timer_t *timer)
{
    wake_tasks(timer->data, SHORTLY);
}

void worker_schedule(struct worker *worker, struct task *task, enum wakeup wakeup)
{
    task_queue(task, &worker->tasks[wakeup]);
    if (wakeup == SOON)
        wake_tasks(worker, SOON);
    else if (wakeup == SHORTLY && !uv_is_active((uv_handle_t *)&worker->short_timer))
        uv_timer_start(&worker->short_timer, on_short_timer, SHORTLY_MS, 0);
}

/* ---- Seals ---- */

/* A seal costs by its series, not by its samples. */
static bool is_large(const struct worker *worker)
{
    return worker->intake.changed.count >= LARGE_SEAL_SERIES;
}

static void seal(struct worker *worker, bool is_urgent)
{
    struct intake *intake = &worker->intake;
    uint64_t max_uncommitted = is_urgent ? MAX_SEALS_UNCOMMITTED_IF_URGENT : MAX_SEALS_UNCOMMITTED;
    uv_timer_stop(&worker->lull_timer);
    worker->seal_wanted =
        !intake_is_empty(intake) && intake->sequence - worker->committed >= max_uncommitted;
    if (intake_is_empty(intake) || worker->seal_wanted)
        return;
    uv_timer_stop(&worker->seal_timer);
    /* With no disk, samples are as safe here as anywhere, so many series wait for the round. */
    bool can_wait = !is_urgent && !worker->service->durable && is_large(worker);
    struct seal *sealed = can_wait ? intake_seal_marks(intake) : intake_seal(intake);
    sealed->worker = worker->number;
    store_commit(worker->service->store, sealed);
}

void worker_set_time(struct worker *worker)
{
    int64_t time_us = clock_monotonic_us() + worker->snapshot->clock_offset_us;
    if (intake_is_at_edge(&worker->intake, time_us))
        seal(worker, true);
    intake_set_time(&worker->intake, time_us);
}

static void on_seal_timer(uv_timer_t *timer)
{
    seal(timer->data, false);
}

static void seal_within(struct worker *worker, uint64_t ms)
{
    if (!uv_is_active((uv_handle_t *)&worker->seal_timer) ||
        uv_timer_get_due_in(&worker->seal_timer) > ms)
        uv_timer_start(&worker->seal_timer, on_seal_timer, ms, 0);
}

/* After the reads of this turn, so that their flushes share one seal. A large one for the disk
 * waits for as long as samples keep coming, within its time. */
static void on_turn_end(uv_check_t *check)
{
    struct worker *worker = check->data;
    uv_check_stop(check);
    if (!worker->service->durable || !is_large(worker)) {
        seal(worker, false);
        return;
    }
    seal_within(worker, SEAL_WITHIN_MS);
    uv_timer_start(&worker->lull_timer, on_seal_timer, LULL_MS, LULL_MS);
}

void worker_flush(struct worker *worker)
{
    uv_check_start(&worker->turn_end, on_turn_end);
}

static void took_samples(struct worker *worker, const char *sender, uint64_t seal_within_ms)
{
    struct intake *intake = &worker->intake;
    atomic_store_explicit(&worker->simd_samples, intake->counts.simd_samples, memory_order_relaxed);
    atomic_store_explicit(&worker->scalar_samples, intake->counts.scalar_samples,
                          memory_order_relaxed);
    atomic_store_explicit(&worker->summaries, intake->counts.summaries, memory_order_relaxed);
    atomic_store_explicit(&worker->future_timestamps, intake->counts.future_timestamps,
                          memory_order_relaxed);
    if (intake->refusals) {
        refusals_add_tally(&worker->service->refusals, intake->refusals, sender);
        tally_free(intake->refusals);
        intake->refusals = NULL;
    }
    seal_within(worker, seal_within_ms);
    if (uv_is_active((uv_handle_t *)&worker->lull_timer)) {
        uv_update_time(&worker->loop);
        uv_timer_again(&worker->lull_timer);
    }
}

void worker_took_samples(struct worker *worker, const char *sender)
{
    took_samples(worker, sender, SEAL_WITHIN_MS);
}

void worker_took_unacknowledged(struct worker *worker, const char *sender)
{
    took_samples(worker, sender, SEAL_UNACKNOWLEDGED_WITHIN_MS);
}

static void acknowledge(struct worker *worker, struct seal *sealed)
{
    struct service *service = worker->service;
    worker->committed = sealed->sequence + 1;
    for (size_t i = 0; i < sealed->marks.count; i++) {
        const struct stream_mark *mark = &sealed->marks.at[i];
        pthread_mutex_lock(&service->streams_lock);
        struct connection *owner =
            session_committed(mark, &service->streams, worker_now_ms(worker));
        pthread_mutex_unlock(&service->streams_lock);
        if (owner)
            owner->protocol->committed(owner, mark);
    }
    for (size_t i = 0; i < sealed->receipts.count; i++) {
        pthread_mutex_lock(&service->receipts_lock);
        receipts_committed(&service->receipts, &sealed->receipts.at[i], worker_now_ms(worker));
        pthread_mutex_unlock(&service->receipts_lock);
    }
    seal_free(sealed);
    wake_tasks(worker, NEXT_COMMIT);
    if (worker->seal_wanted)
        seal(worker, false);
}

/* ---- Mail ---- */

static void take_snapshot(struct worker *worker, struct snapshot *snapshot)
{
    uint64_t included =
        worker->round_sequence < worker->committed ? worker->round_sequence : worker->committed;
    intake_set_snapshot(&worker->intake, snapshot, included);
    if (!worker->snapshot)
        statsd_worker_start(worker);
    snapshot_release(worker->snapshot);
    worker->snapshot = snapshot_hold(snapshot);
    wake_tasks(worker, NEXT_EPOCH);
}

static const struct error stopping = {REASON(DRAINING), "this node is stopping"};

static void drain(struct worker *worker)
{
    worker->draining = true;
    statsd_worker_drain(worker);
    http_drain(worker);
    struct connection *connection;
    TAILQ_FOREACH (connection, &worker->connections, link)
        if (connection->state == CONNECTION_OPEN)
            connection->protocol->refuse(connection, &stopping);
}

static void do_work(struct worker *worker, const struct work *work)
{
    if (work->kind == WORK_SEAL) {
        seal(worker, true);
        worker->round_sequence = worker->intake.sequence;
        store_barrier(worker->service->store);
    } else if (work->kind == WORK_PUBLISH) {
        take_snapshot(worker, work->snapshot);
    } else if (work->kind == WORK_RESULT) {
        question_take_result(worker, work);
    } else {
        drain(worker);
    }
}

static void adopt(struct worker *worker, const struct mail *mail)
{
    struct error error = stopping;
    if (mail->over_limit)
        error_format(&error, REASON(CONNECTION_LIMIT),
                     "this node is at its --max-connections of %u",
                     worker->service->max_connections);
    const struct error *refusal = mail->over_limit || worker->draining ? &error : NULL;
    if (mail->protocol->adopt) {
        mail->protocol->adopt(worker, mail->descriptor, refusal);
        return;
    }
    struct connection *connection = connection_open(worker, mail->protocol, mail->descriptor);
    if (refusal)
        connection->protocol->refuse(connection, refusal);
}

static void close_connections(uv_timer_t *timer)
{
    struct connection *connection;
    TAILQ_FOREACH (connection, &((struct worker *)timer->data)->connections, link)
        connection_close(connection);
    http_stop(timer->data);
}

static void stop_if_done(struct worker *worker)
{
    if (worker->stopping && worker->load == 0)
        uv_stop(&worker->loop);
}

void worker_forget_connection(struct worker *worker)
{
    worker->load--;
    worker->service->connections--;
    stop_if_done(worker);
}

static void read_mail(struct worker *worker, struct mail *mail)
{
    switch (mail->kind) {
    case MAIL_CONNECTION:
        adopt(worker, mail);
        break;
    case MAIL_COMMITTED:
        acknowledge(worker, mail->seal);
        break;
    case MAIL_WORK:
        do_work(worker, &mail->work);
        work_free(&mail->work);
        break;
    case MAIL_STOP:
        worker->stopping = true;
        uv_timer_start(&worker->tick_timer, close_connections, STOP_WITHIN_MS, 0);
        stop_if_done(worker);
        break;
    }
}

static void on_bell(uv_async_t *bell)
{
    struct worker *worker = bell->data;
    size_t count;
    struct mail *mail = mailbox_take(&worker->mailbox, &count);
    for (size_t i = 0; i < count; i++)
        read_mail(worker, &mail[i]);
}

void worker_post(struct worker *worker, struct mail mail)
{
    mailbox_post(&worker->mailbox, &mail, 0);
    uv_async_send(&worker->bell);
}

static void mail_free(void *pointer)
{
    struct mail *mail = pointer;
    seal_free(mail->seal);
    work_free(&mail->work);
}

/* ---- Its life ---- */

static void on_tick(uv_timer_t *timer)
{
    struct worker *worker = timer->data;
    struct service *service = worker->service;
    pulse_beat(&worker->pulse);
    wake_tasks(worker, NEXT_TICK);
    statsd_worker_tick(worker);
    leases_expire(worker);
    rations_tick(worker);
    if (worker->number > 0 || !worker->snapshot || worker->draining)
        return;
    size_t marks = worker->intake.marks.count;
    pthread_mutex_lock(&service->streams_lock);
    session_expire_streams(&service->streams, &worker->intake, worker_now_ms(worker));
    pthread_mutex_unlock(&service->streams_lock);
    if (worker->intake.marks.count > marks)
        worker_flush(worker);
}

static void *run(void *argument)
{
    uv_run(&((struct worker *)argument)->loop, UV_RUN_DEFAULT);
    return NULL;
}

struct worker *worker_start(struct service *service, unsigned number)
{
    struct worker *worker = must_zalloc(sizeof *worker);
    worker->service = service;
    worker->number = number;
    worker->intake.fold = service->config->fold;
    worker->intake.quota.other_workers = service->config->threads - 1;
    const struct config_patterns *tagged = &service->config->tag_by_node;
    worker->intake.node_tag =
        (struct node_tag){text_of(service->seat->node), tagged->list.at, tagged->list.count};
    worker->scratch = must_alloc(WORKER_SCRATCH_BYTES);
    mailbox_init(&worker->mailbox, sizeof(struct mail), mail_free);
    TAILQ_INIT(&worker->connections);
    TAILQ_INIT(&worker->commands);
    TAILQ_INIT(&worker->leases);
    for (size_t i = 0; i < WAKEUP_COUNT; i++)
        TAILQ_INIT(&worker->tasks[i]);

    int code = uv_loop_init(&worker->loop);
    if (code < 0 || (code = uv_async_init(&worker->loop, &worker->bell, on_bell)) < 0)
        log_fatal("start a worker: %s", uv_strerror(code));
    rations_init(&worker->rations, &worker->loop);
    uv_idle_init(&worker->loop, &worker->turn);
    uv_check_init(&worker->loop, &worker->turn_end);
    uv_timer_init(&worker->loop, &worker->seal_timer);
    uv_timer_init(&worker->loop, &worker->lull_timer);
    uv_timer_init(&worker->loop, &worker->short_timer);
    uv_timer_init(&worker->loop, &worker->tick_timer);
    worker->bell.data = worker->turn.data = worker->turn_end.data = worker;
    worker->seal_timer.data = worker->lull_timer.data = worker;
    worker->short_timer.data = worker->tick_timer.data = worker;
    uv_timer_start(&worker->tick_timer, on_tick, WORKER_TICK_MS, WORKER_TICK_MS);
    worker->thread = thread_start("worker", run, worker);
    return worker;
}

void worker_join(struct worker *worker)
{
    pthread_join(worker->thread, NULL);
}

void worker_free(struct worker *worker)
{
    mailbox_free(&worker->mailbox);
    http_stop(worker);
    statsd_worker_free(worker);
    seal_free(intake_seal(&worker->intake));
    intake_free(&worker->intake);
    snapshot_release(worker->snapshot);
    loop_close(&worker->loop);
    arena_free(&worker->request_arena);
    arena_free(&worker->reply_arena);
    free(worker->scratch);
    free(worker);
}

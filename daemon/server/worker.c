#include "daemon/server/worker.h"

#include "daemon/base/log.h"
#include "daemon/intake/feed_retries.h"
#include "daemon/server/lease.h"
#include "daemon/server/loop.h"
#include "daemon/server/protocol.h"
#include "daemon/server/question.h"

#define STOP_WITHIN_MS 500

/* ---- Seals ---- */

static void on_seal_timer(uv_timer_t *timer);

/* Follows each call of the sealing policy: gives its seal to the store, and sets its timer. */
static void obey_sealing(struct worker *worker, struct seal *seal)
{
    if (seal) {
        seal->worker = worker->number;
        store_commit(worker->service->store, seal);
    }
    int64_t due_ms = sealing_due_ms(&worker->sealing);
    if (due_ms == worker->seal_timer_ms)
        return;
    worker->seal_timer_ms = due_ms;
    if (due_ms == SEALING_NEVER)
        uv_timer_stop(&worker->seal_timer);
    else
        uv_timer_start(&worker->seal_timer, on_seal_timer,
                       (uint64_t)int64_max(due_ms - worker_now_ms(worker), 0), 0);
}

static void on_seal_timer(uv_timer_t *timer)
{
    struct worker *worker = timer->data;
    worker->seal_timer_ms = SEALING_NEVER;
    obey_sealing(worker, sealing_advance(&worker->sealing, worker_now_ms(worker)));
}

void worker_set_time(struct worker *worker)
{
    int64_t time_us = clock_monotonic_us() + worker->snapshot->clock_offset_us;
    obey_sealing(worker, sealing_set_time(&worker->sealing, time_us));
}

void worker_resume_feed(struct worker *worker, const char *sender, uint64_t delivery)
{
    worker_set_time(worker);
    worker->seals_needed = worker->intake.sequence + 1;
    feed_begin(&worker->feed, sender, delivery);
}

uint64_t worker_begin_feed(struct worker *worker, const char *sender)
{
    uint64_t delivery = feeding_next_delivery(&worker->service->feeding);
    worker_resume_feed(worker, sender, delivery);
    return delivery;
}

static uint64_t seals_needed(const struct worker *worker)
{
    return worker->intake.sequence + !intake_is_empty(&worker->intake);
}

/* This comes after all the reads of the loop's turn, so that their flushes share one seal. */
static void on_turn_end(uv_check_t *check)
{
    struct worker *worker = check->data;
    uv_check_stop(check);
    obey_sealing(worker, sealing_flush(&worker->sealing, worker_now_ms(worker)));
}

uint64_t worker_flush(struct worker *worker)
{
    uv_check_start(&worker->turn_end, on_turn_end);
    return seals_needed(worker);
}

static void took_samples(struct worker *worker, const char *sender, bool is_awaited)
{
    struct intake *intake = &worker->intake;
    atomic_store_explicit(&worker->simd_samples, intake->counts.simd_samples, memory_order_relaxed);
    atomic_store_explicit(&worker->scalar_samples, intake->counts.scalar_samples,
                          memory_order_relaxed);
    atomic_store_explicit(&worker->summaries, intake->counts.summaries, memory_order_relaxed);
    atomic_store_explicit(&worker->future_timestamps, intake->counts.future_timestamps,
                          memory_order_relaxed);
    atomic_store_explicit(&worker->seals_needed, seals_needed(worker), memory_order_release);
    if (intake->counts.old_bytes > worker->old_bytes_told)
        cluster_expect_old(worker->service->cluster,
                           intake->counts.old_bytes - worker->old_bytes_told);
    worker->old_bytes_told = intake->counts.old_bytes;
    if (intake->refusals) {
        refusals_add_tally(&worker->service->refusals, intake->refusals, sender);
        tally_free(intake->refusals);
        intake->refusals = NULL;
    }
    /* The loop's time is from before these samples were folded, and a pause begins only now. */
    if (worker->sealing.pause_ms != SEALING_NEVER)
        uv_update_time(&worker->loop);
    sealing_note_samples(&worker->sealing, worker_now_ms(worker), is_awaited);
    obey_sealing(worker, NULL);
}

void worker_took_samples(struct worker *worker, const char *sender)
{
    took_samples(worker, sender, true);
}

void worker_took_unacknowledged(struct worker *worker, const char *sender)
{
    took_samples(worker, sender, false);
}

static void acknowledge(struct worker *worker, struct seal *sealed)
{
    PROTOCOLS_CALL(worker->service, committed, worker, sealed);
    obey_sealing(worker, sealing_note_commit(&worker->sealing, sealed));
    worker->seals_committed = worker->sealing.committed;
    seal_free(sealed);
    scheduler_wake(&worker->scheduler, NEXT_COMMIT);
}

/* ---- Mail ---- */

static void take_snapshot(struct worker *worker, struct snapshot *snapshot)
{
    sealing_set_snapshot(&worker->sealing, snapshot);
    feed_end_round(&worker->feed);
    bool is_first = !worker->snapshot;
    snapshot_release(worker->snapshot);
    worker->snapshot = snapshot_hold(snapshot);
    if (is_first)
        PROTOCOLS_CALL(worker->service, start, worker);
    scheduler_wake(&worker->scheduler, NEXT_EPOCH);
}

const struct error worker_stopping = {REASON(DRAINING), "this node is stopping"};

bool worker_check_can_commit(const struct worker *worker, struct error *error)
{
    if (worker->draining) {
        *error = worker_stopping;
        return false;
    }
    struct store_status store;
    store_status(worker->service->store, &store);
    return !store.failing ||
           error_set(error, REASON(FAILED), "this node cannot commit: %s", store.error.text);
}

static void drain(struct worker *worker)
{
    worker->draining = true;
    PROTOCOLS_CALL(worker->service, drain, worker);
    connections_read_rest(worker, clock_monotonic_us() + WORKER_DRAIN_READ_US);
    struct connection *connection;
    TAILQ_FOREACH (connection, &worker->connections, link)
        if (connection->state == CONNECTION_OPEN)
            connection_refuse(connection, &worker_stopping);
}

static void do_work(struct worker *worker, const struct work *work)
{
    if (work->kind == WORK_SEAL) {
        obey_sealing(worker, sealing_begin_round(&worker->sealing));
        feed_begin_round(&worker->feed);
        store_barrier(worker->service->store);
    } else if (work->kind == WORK_PUBLISH) {
        take_snapshot(worker, work->snapshot);
    } else if (work->kind == WORK_RESULT || work->kind == WORK_REPLY) {
        question_take_result(worker, work);
    } else {
        drain(worker);
    }
}

struct reloadable reloadable_copy(const struct reloadable *reloadable)
{
    return (struct reloadable){identity_hold(reloadable->identity),
                               tokens_copy(&reloadable->tokens),
                               message_copy(reloadable->condition)};
}

static void reloadable_free(struct reloadable *reloadable)
{
    identity_release(reloadable->identity);
    vec_free(&reloadable->tokens);
    message_free(reloadable->condition);
}

static void reload(struct worker *worker, struct reloadable reloaded)
{
    reloadable_free(&worker->in_force);
    worker->in_force = reloaded;
    if (worker->snapshot)
        PROTOCOLS_CALL(worker->service, reloaded, worker);
}

static void adopt(struct worker *worker, const struct worker_letter *letter)
{
    struct error error = worker_stopping;
    if (letter->over_limit)
        error_format(&error, REASON(CONNECTION_LIMIT),
                     "this node is at its --max-connections of %u",
                     worker->service->max_connections);
    const struct error *refusal = letter->over_limit || worker->draining ? &error : NULL;
    if (letter->hooks->adopt) {
        letter->hooks->adopt(worker, letter->descriptor, refusal);
        return;
    }
    struct connection *connection = connection_open(worker, letter->hooks, letter->descriptor);
    if (refusal)
        connection_refuse(connection, refusal);
}

static void close_connections(uv_timer_t *timer)
{
    struct worker *worker = timer->data;
    struct connection *connection;
    TAILQ_FOREACH (connection, &worker->connections, link)
        connection_close(connection);
    for (const struct protocol *const *each = worker->service->protocols; *each; each++)
        if ((*each)->connection && (*each)->connection->close_adopted)
            (*each)->connection->close_adopted(worker);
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

static void read_letter(struct worker *worker, struct worker_letter *letter)
{
    switch (letter->kind) {
    case LETTER_CONNECTION:
        adopt(worker, letter);
        break;
    case LETTER_COMMITTED:
        acknowledge(worker, letter->seal);
        break;
    case LETTER_WORK:
        do_work(worker, &letter->work);
        work_free(&letter->work);
        break;
    case LETTER_RELOAD:
        reload(worker, letter->reloaded);
        break;
    case LETTER_STOP:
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
    struct worker_letter *letters = mailbox_take(&worker->mailbox, &count);
    for (size_t i = 0; i < count; i++)
        read_letter(worker, &letters[i]);
}

void worker_post(struct worker *worker, struct worker_letter letter)
{
    mailbox_post(&worker->mailbox, &letter, 0);
    uv_async_send(&worker->bell);
}

static void letter_free(void *pointer)
{
    struct worker_letter *letter = pointer;
    seal_free(letter->seal);
    work_free(&letter->work);
    reloadable_free(&letter->reloaded);
}

/* ---- Starting, ticking and ending ---- */

static void on_tick(uv_timer_t *timer)
{
    struct worker *worker = timer->data;
    pulse_beat(&worker->pulse);
    scheduler_wake(&worker->scheduler, NEXT_TICK);
    if (worker->snapshot)
        PROTOCOLS_CALL(worker->service, tick, worker);
    if (worker->snapshot && worker->number == 0)
        feed_expire(&worker->feed, clock_monotonic_us() + worker->snapshot->clock_offset_us);
    leases_expire(worker);
    rations_tick(worker);
}

static void *run_loop(void *argument)
{
    uv_run(&((struct worker *)argument)->loop, UV_RUN_DEFAULT);
    return NULL;
}

struct worker *worker_start(struct service *service, unsigned number)
{
    struct worker *worker = must_zalloc(sizeof *worker);
    worker->service = service;
    worker->number = number;
    worker->in_force =
        reloadable_copy(&(struct reloadable){service->config->identity, service->config->tokens,
                                             &(Piece__Condition)PIECE__CONDITION__INIT});
    worker->intake.fold = service->config->fold;
    worker->intake.quota.other_workers = service->config->threads - 1;
    const struct config_patterns *tagged = &service->config->tag_by_node;
    worker->intake.node_tag =
        (struct node_tag){text_of(service->seat->node), tagged->list.at, tagged->list.count};
    const struct config_patterns *on = &service->config->quantiles,
                                 *off = &service->config->no_quantiles;
    worker->intake.sketch_rule =
        (struct sketch_rule){on->list.at, off->list.at, on->list.count, off->list.count};
    const struct config_patterns *cumulative = &service->config->cumulative;
    worker->feed = (struct feed){&worker->intake, &service->feeding.memory, cumulative->list.at,
                                 .cumulative_count = cumulative->list.count};
    sealing_init(&worker->sealing, &worker->intake, service->durable);
    worker->seal_timer_ms = SEALING_NEVER;
    for (const struct protocol *const *each = service->protocols; *each; each++)
        vec_push(&worker->protocol_states, must_zalloc((*each)->worker_size));
    worker->scratch = must_alloc(WORKER_SCRATCH_BYTES);
    mailbox_init(&worker->mailbox, sizeof(struct worker_letter), letter_free);
    TAILQ_INIT(&worker->connections);
    TAILQ_INIT(&worker->commands);
    TAILQ_INIT(&worker->leases);

    int code = uv_loop_init(&worker->loop);
    if (code < 0 || (code = uv_async_init(&worker->loop, &worker->bell, on_bell)) < 0)
        log_fatal("start a worker: %s", uv_strerror(code));
    rations_init(&worker->rations, &worker->loop);
    scheduler_init(&worker->scheduler, &worker->loop);
    uv_check_init(&worker->loop, &worker->turn_end);
    uv_timer_init(&worker->loop, &worker->seal_timer);
    uv_timer_init(&worker->loop, &worker->tick_timer);
    worker->bell.data = worker->turn_end.data = worker;
    worker->seal_timer.data = worker->tick_timer.data = worker;
    uv_timer_start(&worker->tick_timer, on_tick, WORKER_TICK_MS, WORKER_TICK_MS);
    worker->thread = thread_start("worker", run_loop, worker);
    return worker;
}

void worker_join(struct worker *worker)
{
    pthread_join(worker->thread, NULL);
}

void worker_free(struct worker *worker)
{
    mailbox_free(&worker->mailbox);
    if (worker->snapshot)
        PROTOCOLS_CALL(worker->service, stop, worker);
    seal_free(intake_seal(&worker->intake));
    feed_free(&worker->feed);
    intake_free(&worker->intake);
    snapshot_release(worker->snapshot);
    loop_close(&worker->loop);
    reloadable_free(&worker->in_force);
    for (size_t i = 0; i < worker->protocol_states.count; i++)
        free(worker->protocol_states.at[i]);
    vec_free(&worker->protocol_states);
    arena_free(&worker->request_arena);
    arena_free(&worker->reply_arena);
    free(worker->scratch);
    free(worker);
}

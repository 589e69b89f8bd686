#include "daemon/server/question.h"

#include "daemon/base/system.h"
#include "daemon/query/answer.h"
#include "daemon/query/census.h"
#include "daemon/query/coverage.h"
#include "daemon/query/referral.h"
#include "daemon/series/version.h"
#include "daemon/server/lease.h"
#include "daemon/server/status.h"

#define MAX_GROUP_BYTES (256u << 20) /* for each worker */
#define MAX_REFERRED_BYTES (64u << 10)
#define STALE_REPEAT_MS 1000

/* One step of a question. It moves on by setting the next, and returns true with a reply. */
typedef bool step_fn(struct question *question, Welford__Reply *reply, struct arena *arena);

struct question {
    struct worker *worker;
    struct task *wake;
    step_fn *step; /* NULL once answered */
    struct error error;
    uint64_t ticket; /* of a fresh query or a command: see cluster_ask_fresh */
    struct lease lease;

    struct answer answer;
    unsigned repeats;
    size_t group_bytes;
    struct census census;
    struct referral referral;
    bool is_backup;

    /* For a query that is answered again with each epoch. */
    bool watches;
    uint64_t answered_epoch;
    int64_t answered_ms;
    struct task tick;

    /* For a command: a request that changes the cluster. */
    Welford__Request *request;
    struct work_result result;
    bool reaches_archive;

    /* While it is among the worker's `commands`. */
    uint64_t command_id;
    TAILQ_ENTRY(question) link;
};

static bool wait_for(struct question *question, enum wakeup wakeup)
{
    worker_schedule(question->worker, question->wake, wakeup);
    return false;
}

static bool is_fresh(const struct question *question)
{
    return question->worker->snapshot->fresh_ticket >= question->ticket;
}

static struct text pack(const Welford__Request *request, struct arena *arena)
{
    uint8_t *packed = arena_alloc(arena, welford__request__get_packed_size(request));
    return (struct text){(const char *)packed, welford__request__pack(request, packed)};
}

/* Gives the question an id under which the cluster's replies find it. */
static uint64_t enlist(struct question *question)
{
    struct worker *worker = question->worker;
    TAILQ_INSERT_TAIL(&worker->commands, question, link);
    return question->command_id =
               (uint64_t)worker->number << COMMAND_WORKER_SHIFT | ++worker->command_count;
}

static void unlist(struct question *question)
{
    if (question->command_id)
        TAILQ_REMOVE(&question->worker->commands, question, link);
    question->command_id = 0;
}

/* ---- Failing ---- */

static void count_group_bytes(struct question *question)
{
    question->worker->group_bytes += question->answer.groups.bytes - question->group_bytes;
    question->group_bytes = question->answer.groups.bytes;
}

static void end_answer(struct question *question)
{
    answer_end(&question->answer);
    count_group_bytes(question);
    lease_end(&question->lease);
    referral_end(&question->referral);
    unlist(question);
}

static bool send_error(struct question *question, Welford__Reply *reply, struct arena *arena)
{
    end_answer(question);
    reply->body_case = WELFORD__REPLY__BODY_ERROR;
    reply->error = arena_message(arena, &welford__error__descriptor);
    reply->error->reason = question->error.reason;
    reply->error->message = question->error.text;
    question->step = NULL;
    return true;
}

static void on_revoked(struct lease *lease, const struct error *error)
{
    struct question *question = OWNER_OF(lease, struct question, lease);
    end_answer(question);
    question->error = *error;
    question->step = send_error;
    wait_for(question, SOON);
}

/* ---- A query ---- */

static step_fn await_epoch, relay_page;

/* Follows a page. Returns whether the answer is to be given again. */
static bool finish_page(struct question *question, bool is_last)
{
    bool repeats = is_last && question->repeats > 0;
    question->repeats -= repeats;
    if (is_last && !repeats) {
        end_answer(question);
        question->step = question->watches ? await_epoch : NULL;
    }
    if (question->step)
        wait_for(question, SOON);
    return repeats;
}

static bool send_page(struct question *question, Welford__Reply *reply, struct arena *arena)
{
    struct error *error = &question->error;
    if (!answer_step(&question->answer, clock_monotonic_us(), arena, &reply->answer, error))
        return send_error(question, reply, arena);
    count_group_bytes(question);
    if (question->group_bytes > 0 && question->worker->group_bytes > MAX_GROUP_BYTES) {
        error_format(error, REASON(OVERLOADED),
                     "the groups of open answers fill the %u MiB that a worker keeps for them",
                     MAX_GROUP_BYTES >> 20);
        return send_error(question, reply, arena);
    }
    reply->body_case = WELFORD__REPLY__BODY_ANSWER;
    if (finish_page(question, reply->answer && !reply->answer->more))
        answer_begin(&question->answer, question->lease.snapshot, NULL);
    return reply->answer != NULL;
}

static bool answer_here(struct question *question, bool has_no_keeper, Welford__Reply *reply,
                        struct arena *arena)
{
    lease_take(&question->lease);
    question->answer.has_no_keeper = has_no_keeper;
    answer_begin(&question->answer, question->lease.snapshot, NULL);
    question->step = send_page;
    return send_page(question, reply, arena);
}

static bool refer(struct question *question, enum need need, Welford__Reply *reply,
                  struct arena *arena)
{
    struct worker *worker = question->worker;
    size_t size = question->referral.request.size;
    if (size > MAX_REFERRED_BYTES) {
        error_format(&question->error, REASON(BAD_REQUEST),
                     "a question of %zu bytes; the limit for one that goes to a keeper is %u", size,
                     MAX_REFERRED_BYTES);
        return send_error(question, reply, arena);
    }
    question->referral.repeats = question->repeats;
    referral_begin(&question->referral, enlist(question), need, worker->snapshot,
                   worker_now_ms(worker));
    question->step = relay_page;
    return relay_page(question, reply, arena);
}

static bool relay_page(struct question *question, Welford__Reply *reply, struct arena *arena)
{
    struct worker *worker = question->worker;
    Welford__Reply *page;
    enum referral_outcome outcome =
        referral_next(&question->referral, worker->snapshot, worker_now_ms(worker), arena, &page);
    if (outcome == REFERRAL_WAITING)
        return wait_for(question, NEXT_TICK);
    if (outcome == REFERRAL_NOBODY && !question->is_backup) {
        end_answer(question);
        return answer_here(question, true, reply, arena);
    }
    if (outcome != REFERRAL_REPLY) {
        error_format(
            &question->error, REASON(OVERLOADED),
            "the node that was reading the history for this answer has been lost. Ask again");
        return send_error(question, reply, arena);
    }
    if (page->body_case == WELFORD__REPLY__BODY_ERROR) {
        error_format(&question->error, page->error->reason, "%s", page->error->message);
        return send_error(question, reply, arena);
    }
    *reply = *page;
    finish_page(question, !(question->is_backup ? page->backup->more : page->answer->more));
    return true;
}

/* Whether there is an answer to send. While the cluster is stuck, a watcher gets the old epoch
 * again, since that is how it learns that the answer is stale. */
static bool has_news(const struct question *question)
{
    const struct worker *worker = question->worker;
    return worker->snapshot->epoch != question->answered_epoch ||
           (worker_now_ms(worker) - question->answered_ms >= STALE_REPEAT_MS &&
            coverage_is_stale(worker->snapshot, clock_monotonic_us()));
}

static void on_tick(struct task *tick)
{
    struct question *question = OWNER_OF(tick, struct question, tick);
    if (question->step == await_epoch && has_news(question))
        wait_for(question, SOON);
    worker_schedule(question->worker, tick, NEXT_TICK);
}

static bool await_epoch(struct question *question, Welford__Reply *reply, struct arena *arena)
{
    if (!is_fresh(question) || !has_news(question))
        return wait_for(question, NEXT_EPOCH);
    const struct snapshot *snapshot = question->worker->snapshot;
    question->answered_epoch = snapshot->epoch;
    question->answered_ms = worker_now_ms(question->worker);
    enum need need = period_need(question->answer.period, snapshot);
    if (need == NEED_NOTHING || (need == NEED_HISTORY && snapshot->holds_history))
        return answer_here(question, false, reply, arena);
    return refer(question, need, reply, arena);
}

static step_fn *open_query(struct question *question, const Welford__Request *request)
{
    const Welford__Query *query = request->query;
    struct worker *worker = question->worker;
    if (!answer_init(&question->answer, query, worker->snapshot, &question->error))
        return send_error;
    if (query->fresh)
        question->ticket = cluster_ask_fresh(worker->service->cluster);
    question->referral.request = pack(request, &question->answer.arena);
    question->referral.skip_sketches = query->skip_sketches;
    question->watches = query->watch;
    if (query->watch)
        worker_schedule(worker, &question->tick, NEXT_TICK);
    return await_epoch;
}

/* ---- A status ---- */

static bool send_status(struct question *question, Welford__Reply *reply, struct arena *arena)
{
    if (question->lease.snapshot && !census_step(&question->census))
        return wait_for(question, SOON);
    reply->body_case = WELFORD__REPLY__BODY_STATUS;
    reply->status = status_describe(question->worker, arena);
    reply->status->n_top_names = census_encode(&question->census, arena, &reply->status->top_names);
    question->step = NULL;
    return true;
}

static step_fn *open_status(struct question *question)
{
    if (census_is_due(question->worker->snapshot)) {
        lease_take(&question->lease);
        census_begin(&question->census, question->lease.snapshot);
    }
    return send_status;
}

/* ---- A backup ---- */

static bool await_backup(struct question *question, Welford__Reply *reply, struct arena *arena)
{
    if (!is_fresh(question))
        return wait_for(question, NEXT_EPOCH);
    if (question->worker->snapshot->epoch == 0) {
        error_format(&question->error, REASON(NOT_FOUND),
                     "this node has not joined a job yet, so it has nothing to save. Ask a voter");
        return send_error(question, reply, arena);
    }
    const struct snapshot *snapshot = question->worker->snapshot;
    return refer(question,
                 !retired_is_empty(&snapshot->retired) ? NEED_ARCHIVE
                 : snapshot->is_trimmed                ? NEED_HISTORY
                                                       : NEED_NOTHING,
                 reply, arena);
}

/* With no keeper in reach, what this node has is still worth saving. */
static step_fn *open_backup(struct question *question, const Welford__Request *request)
{
    question->is_backup = question->referral.ends_here = true;
    question->referral.request = pack(request, &question->answer.arena);
    if (request->backup->fresh)
        question->ticket = cluster_ask_fresh(question->worker->service->cluster);
    return await_backup;
}

/* ---- A command ---- */

static bool send_done(struct question *question, Welford__Reply *reply, struct arena *arena)
{
    reply->body_case = WELFORD__REPLY__BODY_DONE;
    reply->done = arena_message(arena, &welford__done__descriptor);
    reply->done->epoch = question->result.epoch;
    reply->done->count = question->result.count;
    reply->done->reaches_archive = question->reaches_archive;
    question->step = NULL;
    return true;
}

static bool await_result(struct question *question, Welford__Reply *reply, struct arena *arena)
{
    (void)question, (void)reply, (void)arena;
    return false;
}

void question_take_result(struct worker *worker, const struct work *work)
{
    struct question *question = TAILQ_FIRST(&worker->commands);
    while (question && question->command_id != work->command_id)
        question = TAILQ_NEXT(question, link);
    if (!question)
        return; /* its asker left */
    if (work->kind == WORK_REPLY) {
        referral_receive(&question->referral, work->piece, worker_now_ms(worker));
        wait_for(question, SOON);
        return;
    }
    unlist(question);
    question->result = work->result;
    question->step = work->text ? send_error : send_done;
    if (work->text)
        error_format(&question->error, (reason_t)work->result.reason, "%s", work->text);
    wait_for(question, SOON);
}

/* A command is sent only after a fresh epoch. So a delete covers all that was acknowledged before
 * it, and a command whose asker gave up on a stuck cluster does not take effect later. */
static bool send_command(struct question *question, Welford__Reply *reply, struct arena *arena)
{
    struct worker *worker = question->worker;
    if (!is_fresh(question))
        return wait_for(question, NEXT_EPOCH);
    question->reaches_archive = question->request->body_case == WELFORD__REQUEST__BODY_REMOVE &&
                                !retired_is_empty(&worker->snapshot->retired);
    if (!cluster_command(worker->service->cluster, enlist(question), question->request,
                         &question->error))
        return send_error(question, reply, arena);
    question->step = await_result;
    return false;
}

static step_fn *open_command(struct question *question, const Welford__Request *request)
{
    struct arena *arena = &question->answer.arena;
    size_t size = welford__request__get_packed_size(request);
    if (size > CLUSTER_MAX_COMMAND_BYTES) {
        error_format(&question->error, REASON(BAD_REQUEST),
                     "a command of %zu bytes; the limit is %u", size, CLUSTER_MAX_COMMAND_BYTES);
        return send_error;
    }
    if (request->body_case == WELFORD__REQUEST__BODY_REMOVE &&
        !selector_compile_delete(&question->answer.selector, request->remove, arena,
                                 &question->error))
        return send_error;
    question->request = arena_unpack(arena, &welford__request__descriptor,
                                     (const uint8_t *)pack(request, arena).data, size);
    question->ticket = cluster_ask_fresh(question->worker->service->cluster);
    return send_command;
}

/* ---- Any question ---- */

static step_fn *first_step(struct question *question, const Welford__Request *request)
{
    switch (request->body_case) {
    case WELFORD__REQUEST__BODY_QUERY:
        return open_query(question, request);
    case WELFORD__REQUEST__BODY_STATUS:
        return open_status(question);
    case WELFORD__REQUEST__BODY_BACKUP:
        return open_backup(question, request);
    case WELFORD__REQUEST__BODY_FORGET:
    case WELFORD__REQUEST__BODY_REMOVE:
        return open_command(question, request);
    default:
        error_format(&question->error, REASON(BAD_REQUEST),
                     "a request that this node's version, %s, does not know", release_version);
        return send_error;
    }
}

struct question *question_open(struct worker *worker, const Welford__Request *request,
                               struct task *wake)
{
    struct question *question = must_zalloc(sizeof *question);
    question->worker = worker;
    question->wake = wake;
    question->lease = (struct lease){.worker = worker, .revoked = on_revoked};
    question->tick.run = on_tick;
    question->referral.switchboard = cluster_switchboard(worker->service->cluster);
    question->step = first_step(question, request);
    return question;
}

void question_repeat(struct question *question, unsigned times)
{
    question->repeats = times - 1;
}

void question_read_sketches(struct question *question, bool reads)
{
    question->answer.grouping.has_sketches = reads;
    question->referral.skip_sketches = !reads;
}

const Welford__Reply *question_next(struct question *question, struct arena *arena)
{
    Welford__Reply *reply = arena_message(arena, &welford__reply__descriptor);
    return question->step && question->step(question, reply, arena) ? reply : NULL;
}

bool question_is_answered(const struct question *question)
{
    return !question->step;
}

bool question_has_failed(const struct question *question)
{
    return question->step == send_error;
}

const struct error *question_error(const struct question *question)
{
    return &question->error;
}

void question_close(struct question *question)
{
    if (!question)
        return;
    task_cancel(&question->tick);
    end_answer(question);
    answer_free(&question->answer);
    free(question);
}

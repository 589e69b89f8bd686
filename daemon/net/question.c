#include "daemon/net/question.h"

#include "daemon/base/system.h"
#include "daemon/net/status.h"
#include "daemon/query/answer.h"

#define READ_WITHIN_MS 60000

enum step {
    STEP_STATUS,
    STEP_AWAIT_EPOCH,
    STEP_PAGE,
    STEP_AWAIT_RESULT,
    STEP_DONE,
    STEP_ERROR,
    STEP_ANSWERED,
};

struct question {
    struct worker *worker;
    struct task *wake;
    enum step step;
    struct error error;

    /* A query. */
    struct answer answer;
    uint64_t ticket;
    struct snapshot *snapshot;
    struct task watch_deadline;
    int64_t deadline_ms;

    /* A command. */
    uint64_t token;
    struct work_result result;
    TAILQ_ENTRY(question) link;
};

static void release_snapshot(struct question *question)
{
    task_cancel(&question->watch_deadline);
    snapshot_release(question->snapshot);
    question->snapshot = NULL;
}

static void check_deadline(struct task *task)
{
    struct question *question = OWNER_OF(task, struct question, watch_deadline);
    if (worker_now_ms(question->worker) < question->deadline_ms) {
        worker_schedule(question->worker, task, NEXT_TICK);
        return;
    }
    release_snapshot(question);
    error_format(&question->error, REASON(TIMED_OUT), "the answer was not read within %d s",
                 READ_WITHIN_MS / 1000);
    question->step = STEP_ERROR;
}

static enum step open_query(struct question *question, const Welford__Query *query)
{
    if (!answer_init(&question->answer, query, &question->error))
        return STEP_ERROR;
    if (query->fresh)
        question->ticket = cluster_ask_fresh(question->worker->service->cluster);
    return STEP_AWAIT_EPOCH;
}

static enum step open_command(struct question *question, const Welford__Request *request)
{
    struct worker *worker = question->worker;
    question->token = (uint64_t)worker->number << TOKEN_WORKER_SHIFT | ++worker->command_count;
    if (!cluster_command(worker->service->cluster, question->token, request, &question->error))
        return STEP_ERROR;
    TAILQ_INSERT_TAIL(&worker->commands, question, link);
    return STEP_AWAIT_RESULT;
}

struct question *question_open(struct worker *worker, const Welford__Request *request,
                               struct task *wake)
{
    struct question *question = must_zalloc(sizeof *question);
    question->worker = worker;
    question->wake = wake;
    question->watch_deadline.run = check_deadline;
    switch (request->body_case) {
    case WELFORD__REQUEST__BODY_QUERY:
        question->step = open_query(question, request->query);
        break;
    case WELFORD__REQUEST__BODY_STATUS:
        question->step = STEP_STATUS;
        break;
    case WELFORD__REQUEST__BODY_FORGET:
        question->step = open_command(question, request);
        break;
    default:
        error_format(&question->error, REASON(BAD_REQUEST),
                     "a request that this node's version, %s, does not know", WELFORD_VERSION);
        question->step = STEP_ERROR;
    }
    return question;
}

void question_take_result(struct worker *worker, const struct work *work)
{
    struct question *question = TAILQ_FIRST(&worker->commands);
    while (question && question->token != work->number)
        question = TAILQ_NEXT(question, link);
    if (!question)
        return; /* its asker left */
    TAILQ_REMOVE(&worker->commands, question, link);
    question->result = work->result;
    question->step = work->text ? STEP_ERROR : STEP_DONE;
    if (work->text)
        error_format(&question->error, (reason_t)work->result.reason, "%s", work->text);
    worker_schedule(worker, question->wake, SOON);
}

static void begin_answer_if_fresh(struct question *question)
{
    struct worker *worker = question->worker;
    if (worker->snapshot->fresh_ticket < question->ticket) {
        worker_schedule(worker, question->wake, NEXT_EPOCH);
        return;
    }
    question->snapshot = snapshot_hold(worker->snapshot);
    question->deadline_ms = worker_now_ms(worker) + READ_WITHIN_MS;
    worker_schedule(worker, &question->watch_deadline, NEXT_TICK);
    answer_begin(&question->answer, question->snapshot);
    question->step = STEP_PAGE;
}

const Welford__Reply *question_next(struct question *question, struct arena *arena)
{
    if (question->step == STEP_AWAIT_EPOCH)
        begin_answer_if_fresh(question);
    Welford__Reply *reply = arena_message(arena, &welford__reply__descriptor);
    switch (question->step) {
    case STEP_PAGE:
        reply->body_case = WELFORD__REPLY__BODY_ANSWER;
        reply->answer = answer_next_page(&question->answer, clock_monotonic_us(), arena);
        if (!reply->answer->more)
            break;
        worker_schedule(question->worker, question->wake, SOON);
        return reply;
    case STEP_STATUS:
        reply->body_case = WELFORD__REPLY__BODY_STATUS;
        reply->status = status_describe(question->worker, arena);
        break;
    case STEP_DONE:
        reply->body_case = WELFORD__REPLY__BODY_DONE;
        reply->done = arena_message(arena, &welford__done__descriptor);
        reply->done->epoch = question->result.epoch;
        reply->done->count = question->result.count;
        break;
    case STEP_ERROR:
        reply->body_case = WELFORD__REPLY__BODY_ERROR;
        reply->error = arena_message(arena, &welford__error__descriptor);
        reply->error->reason = question->error.reason;
        reply->error->message = question->error.text;
        break;
    default:
        return NULL;
    }
    question->step = STEP_ANSWERED;
    return reply;
}

bool question_is_answered(const struct question *question)
{
    return question->step == STEP_ANSWERED;
}

void question_close(struct question *question)
{
    if (!question)
        return;
    if (question->step == STEP_AWAIT_RESULT)
        TAILQ_REMOVE(&question->worker->commands, question, link);
    release_snapshot(question);
    answer_free(&question->answer);
    free(question);
}

/* A push to the path of a protocol's decoder, such as /v1/push. The body is read whole before any
 * of it counts, so an upload that breaks off can be sent again. It is then fed in slices. With an
 * Idempotency-Key, each slice moves the key's receipt on, and a later try begins where the receipt
 * ends. */
#include <strings.h>

#include "daemon/http/decoder.h"
#include "daemon/http/idempotency.h"
#include "daemon/http/parameters.h"

#define MAX_BODY_BYTES (16u << 20)
#define MAX_WORKER_BYTES (64u << 20)
#define SLICE_BYTES (64u << 10)
#define SLICE_AFTER_REFUSAL_BYTES (8u << 10) /* a refusal costs many times what a sample does */
#define COMMIT_MS 30000
#define SEND_AGAIN "send the push again with the same Idempotency-Key"

enum push_stage {
    PUSH_ARRIVING,
    PUSH_WAITING, /* for an earlier try with its key */
    PUSH_FEEDING,
    PUSH_COMMITTING,
};

struct push {
    enum push_stage stage;
    VEC(char) body;
    struct idempotency idempotency;
    struct receipt receipt; /* what all its tries have counted together */
    bool slice_was_refused;
    bool was_held;  /* it had to wait for room for its old samples */
    uint64_t seals; /* the push is committed once this many of the worker's seals are */
};

/* Fails a push that cannot go on. With a key, some of it may have counted, and it is safe to send
 * again. Without one, none has. */
static void turn_away(struct exchange *exchange, const struct error *cause)
{
    const struct push *push = exchange->state;
    struct error error;
    error_format(&error, cause->reason, "%s; %s", cause->text,
                 push->idempotency.has_key ? SEND_AGAIN : "nothing was counted");
    exchange_fail(exchange, 0, &error);
}

static void refuse_size(struct exchange *exchange)
{
    struct error error;
    error_format(&error, REASON(FRAME_TOO_LARGE), "a body may have at most %u MiB",
                 MAX_BODY_BYTES >> 20);
    exchange_fail(exchange, MHD_HTTP_CONTENT_TOO_LARGE, &error);
}

static void refuse_encoding(struct exchange *exchange)
{
    struct error error;
    error_format(&error, REASON(UNSUPPORTED),
                 "send %s as they are: not compressed, and not as a form",
                 exchange->decoder->contents);
    exchange_fail(exchange, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, &error);
}

static void open_push(struct exchange *exchange)
{
    struct push *push = exchange->state;
    struct error error;
    const char *length = exchange_header(exchange, "Content-Length");
    const char *encoding = exchange_header(exchange, "Content-Encoding");
    const char *type = exchange_header(exchange, "Content-Type");
    if (length && strtoull(length, NULL, 10) > MAX_BODY_BYTES)
        refuse_size(exchange);
    else if ((encoding && strcasecmp(encoding, "identity") != 0) ||
             (type && strcasestr(type, "multipart/") == type))
        refuse_encoding(exchange);
    else if (!idempotency_read(&push->idempotency, exchange, &push->receipt, &error))
        exchange_fail(exchange, 0, &error);
    else
        parameters_refuse_all(exchange);
}

static void receive(struct exchange *exchange, struct text part)
{
    struct push *push = exchange->state;
    struct http *http = exchange->client->http;
    if (push->body.count + part.size > MAX_BODY_BYTES) {
        refuse_size(exchange);
    } else if (http->body_bytes - http->held_bytes + part.size > MAX_WORKER_BYTES) {
        struct error error;
        error_format(&error, REASON(OVERLOADED),
                     "bodies fill the %u MiB that a worker keeps for them", MAX_WORKER_BYTES >> 20);
        turn_away(exchange, &error);
    } else {
        vec_append(&push->body, part.data, part.size);
        http->body_bytes += part.size;
    }
}

static void drop_body(struct exchange *exchange)
{
    struct push *push = exchange->state;
    exchange->client->http->body_bytes -= push->body.count;
    exchange->client->http->held_bytes -= push->was_held ? push->body.count : 0;
    vec_free(&push->body);
}

/* ---- Feeding ---- */

static void take_refusals(struct exchange *exchange)
{
    struct worker *worker = exchange->worker;
    if (worker->intake.refusals)
        tally_merge(&((struct push *)exchange->state)->receipt.refusals, worker->intake.refusals);
    worker_took_samples(worker, exchange->client->peer);
}

/* A held push has no deadline. Its body counts apart from the others, so that it keeps none out. */
static void hold(struct exchange *exchange)
{
    struct push *push = exchange->state;
    exchange->client->http->held_bytes += push->was_held ? 0 : push->body.count;
    push->was_held = true;
    exchange_allow(exchange, COMMIT_MS, "the answer was not ready in time");
    worker_schedule(exchange->worker, &exchange->step, SHORTLY);
}

static bool finds_no_room_to_wait(struct exchange *exchange)
{
    const struct push *push = exchange->state;
    return exchange->client->http->held_bytes + push->body.count > MAX_WORKER_BYTES &&
           backfill_is_in(exchange->worker, exchange->decoder->has_dated,
                          (struct text){push->body.at, push->body.count});
}

static struct text next_slice(struct exchange *exchange)
{
    struct push *push = exchange->state;
    const struct decoder *decoder = exchange->decoder;
    vec_reserve(&push->body, push->body.count + decoder->padding);
    return decoder->slice((struct text){push->body.at, push->body.count}, push->receipt.fed,
                          push->slice_was_refused ? SLICE_AFTER_REFUSAL_BYTES : SLICE_BYTES);
}

static void feed_slice(struct exchange *exchange, struct text slice)
{
    struct push *push = exchange->state;
    const struct decoder *decoder = exchange->decoder;
    const struct intake *intake = &exchange->worker->intake;
    uint64_t before = intake_counts_total(intake->counts);
    worker_set_time(exchange->worker);
    decoder->decode(exchange->worker, slice, exchange->client->peer, push->idempotency.has_key);
    push->receipt.fed = (uint64_t)(slice.data + slice.size - push->body.at);
    push->receipt.accepted += intake_counts_total(intake->counts) - before;
    push->slice_was_refused = intake->refusals != NULL;
    take_refusals(exchange);
    idempotency_mark(&push->idempotency, exchange->worker, &push->receipt);
}

/* Counts as refused the records that a drain left no time for. */
static void refuse_rest(struct exchange *exchange, const struct error *cause)
{
    struct push *push = exchange->state;
    struct text rest = {push->body.at + push->receipt.fed, push->body.count - push->receipt.fed};
    struct error error;
    error_format(&error, cause->reason, "%s: only the first %zu bytes of the body were read",
                 cause->text, (size_t)push->receipt.fed);
    tally_add(&exchange->worker->intake.refusals, &error, exchange->decoder->count(rest));
    take_refusals(exchange);
}

static void await_commit(struct exchange *exchange)
{
    struct push *push = exchange->state;
    struct worker *worker = exchange->worker;
    drop_body(exchange);
    push->stage = PUSH_COMMITTING;
    uint64_t seals = worker_flush(worker);
    if (push->receipt.accepted > 0 || push->idempotency.has_key)
        push->seals = seals;
    exchange_allow(exchange, COMMIT_MS, "the samples are not committed yet, and may still be");
    worker_schedule(worker, &exchange->step, SOON);
}

static void feed(struct exchange *exchange)
{
    struct push *push = exchange->state;
    struct text slice = next_slice(exchange);
    if (backfill_must_wait(exchange->worker) &&
        backfill_is_in(exchange->worker, exchange->decoder->has_dated, slice)) {
        hold(exchange);
        return;
    }
    feed_slice(exchange, slice);
    if (push->receipt.fed == push->body.count)
        await_commit(exchange);
    else
        worker_schedule(exchange->worker, &exchange->step, SOON);
}

/* ---- Answering ---- */

/* A push of which nothing counted is an error, so that `curl --fail` notices. */
static void answer(struct exchange *exchange)
{
    const struct push *push = exchange->state;
    struct arena *arena = &exchange->worker->reply_arena;
    Welford__Refusal **refusals;
    size_t count = tally_encode(push->receipt.refusals, arena, &refusals);
    struct json_writer json;
    exchange_start_json(exchange, &json);
    json_put_count(&json, "accepted", push->receipt.accepted);
    json_put_count(&json, "refused", push->receipt.refusals ? push->receipt.refusals->total : 0);
    json_open_list(&json, "refusals");
    for (size_t i = 0; i < count; i++) {
        json_open_object(&json, NULL);
        json_put_string(&json, "reason",
                        reason_name(refusals[i]->reason, (char[REASON_NAME_SIZE]){0}));
        json_put_count(&json, "count", refusals[i]->count);
        json_put_string(&json, "message", refusals[i]->message);
        json_close_object(&json);
    }
    json_close_list(&json);
    unsigned status = MHD_HTTP_OK;
    if (push->receipt.accepted == 0 && count > 0) {
        struct error error;
        error_format(&error, refusals[0]->reason, "%s", refusals[0]->message);
        json_put_error(&json, &error);
        status = exchange_status_for(error.reason);
    }
    json_finish(&json);
    arena_reset(arena);
    exchange_finish(exchange, status);
}

/* ---- Its stages ---- */

static void begin(struct exchange *exchange)
{
    static const struct error other_body = {
        REASON(BAD_REQUEST), "this Idempotency-Key was used for another body, so nothing of this "
                             "one was counted: give each push a key of its own"};
    struct push *push = exchange->state;
    struct worker *worker = exchange->worker;
    struct error error;
    bool can_commit = worker_check_can_commit(worker, &error);
    enum receipt_outcome outcome =
        push->idempotency.has_key
            ? idempotency_take(&push->idempotency, worker, &push->receipt, can_commit)
            : RECEIPT_NEW;
    if (outcome == RECEIPT_OTHER_BODY) {
        exchange_fail(exchange, MHD_HTTP_UNPROCESSABLE_CONTENT, &other_body);
    } else if (outcome == RECEIPT_KNOWN && push->receipt.fed == push->body.count) {
        exchange->is_replayed = true;
        answer(exchange);
    } else if (!can_commit) {
        turn_away(exchange, &error);
    } else if (outcome == RECEIPT_BUSY) {
        worker_schedule(worker, &exchange->step, SHORTLY); /* that try may be another worker's */
    } else if (finds_no_room_to_wait(exchange)) {
        error_format(&error, REASON(OVERLOADED),
                     "pushes with samples from before the history fill the %u MiB in which a "
                     "worker lets them wait",
                     MAX_WORKER_BYTES >> 20);
        turn_away(exchange, &error);
    } else {
        push->stage = PUSH_FEEDING;
        feed(exchange);
    }
}

static void step(struct exchange *exchange)
{
    struct push *push = exchange->state;
    if (push->stage == PUSH_ARRIVING) {
        if (push->idempotency.has_key)
            idempotency_digest_body(&push->receipt, (struct text){push->body.at, push->body.count});
        push->stage = PUSH_WAITING;
    }
    if (push->stage == PUSH_WAITING)
        begin(exchange);
    else if (push->stage == PUSH_FEEDING)
        feed(exchange);
    else if (worker_has_committed(exchange->worker, push->seals))
        answer(exchange);
    else
        worker_schedule(exchange->worker, &exchange->step, NEXT_COMMIT);
}

/* What was fed is in the worker's last seal, so a drain still answers for it. A push with a key
 * refuses no line for lack of time, as its next try can count the rest. */
static void interrupt(struct exchange *exchange, const struct error *cause)
{
    const struct push *push = exchange->state;
    if (push->stage == PUSH_COMMITTING && cause->reason == REASON(DRAINING))
        return;
    if (push->idempotency.has_key || push->stage < PUSH_FEEDING) {
        turn_away(exchange, cause);
    } else if (push->stage == PUSH_FEEDING) {
        refuse_rest(exchange, cause);
        await_commit(exchange);
    } else {
        struct error error;
        error_format(&error, cause->reason,
                     "%s: with no Idempotency-Key, sending them again could count them twice",
                     cause->text);
        exchange_fail(exchange, 0, &error);
    }
}

static void close_push(struct exchange *exchange)
{
    struct push *push = exchange->state;
    drop_body(exchange);
    idempotency_release(&push->idempotency, exchange->worker);
    tally_free(push->receipt.refusals);
}

const struct route push_route = {
    .access = ACCESS_PUSH,
    .state_size = sizeof(struct push),
    .open = open_push,
    .receive = receive,
    .step = step,
    .interrupt = interrupt,
    .close = close_push,
};

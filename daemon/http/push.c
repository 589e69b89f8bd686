/* A push to the path of a protocol's decoder, such as /v1/push. The body is read whole before any
 * of it counts, so an upload that breaks off can be sent again. It is then fed in slices. With an
 * Idempotency-Key, each slice moves the key's receipt on, and a later try begins where the receipt
 * ends. */
#include "daemon/base/system.h"
#include "daemon/http/body.h"
#include "daemon/http/decoder.h"
#include "daemon/http/idempotency.h"
#include "daemon/http/parameters.h"
#include "daemon/server/backfill.h"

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
    struct body body;
    struct decoding decoding;
    uint64_t delivery; /* for the feed */
    struct idempotency idempotency;
    struct receipt receipt; /* what all its tries have counted together */
    bool slice_was_refused;
    bool was_held;    /* it had to wait for room for its old samples */
    uint64_t seals;   /* the push is committed once this many of the worker's seals are */
    bool has_repeats; /* it then waits for the other workers' too */
    struct commit_wait others;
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

static void refuse_body(struct exchange *exchange, const struct error *error)
{
    bool is_too_large = error->reason == REASON(FRAME_TOO_LARGE);
    exchange_fail(exchange, is_too_large ? MHD_HTTP_CONTENT_TOO_LARGE : 0, error);
}

static void refuse_encoding(struct exchange *exchange)
{
    struct error error;
    error_format(&error, REASON(UNSUPPORTED),
                 "send %s as they are or in gzip: in no other encoding, and not as a form",
                 exchange->decoder->contents);
    exchange_fail(exchange, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, &error);
}

static size_t padding_of(const struct decoder *decoder)
{
    return size_max(decoder->padding, 1);
}

static void open_push(struct exchange *exchange)
{
    struct push *push = exchange->state;
    const struct decoder *decoder = exchange->decoder;
    push->decoding = (struct decoding){exchange->worker, .sender = exchange->client->peer,
                                       .state = must_zalloc(size_max(decoder->state_size, 1))};
    struct error error;
    const char *length = exchange_header(exchange, "Content-Length");
    const char *type = exchange_header(exchange, "Content-Type");
    uint64_t size = length ? strtoull(length, NULL, 10) : 0;
    push->body.expected_bytes = size + padding_of(decoder);
    if (!body_check_size(size, &error))
        refuse_body(exchange, &error);
    else if (!body_set_encoding(&push->body, exchange_header(exchange, "Content-Encoding")) ||
             (type && strcasestr(type, "multipart/") == type))
        refuse_encoding(exchange);
    else if (!idempotency_read(&push->idempotency, exchange, &push->receipt, &error))
        exchange_fail(exchange, 0, &error);
    else if (decoder->open)
        decoder->open(exchange, &push->decoding);
    else
        parameters_refuse_all(exchange);
}

static void receive(struct exchange *exchange, struct text part)
{
    struct push *push = exchange->state;
    struct http *http = exchange->client->http;
    struct error error;
    size_t before = push->body.bytes.count;
    bool is_taken = body_append(&push->body, part, &error);
    http->body_bytes += push->body.bytes.count - before;
    if (!is_taken) {
        refuse_body(exchange, &error);
    } else if (http->body_bytes - http->held_bytes > MAX_WORKER_BYTES) {
        error_format(&error, REASON(OVERLOADED),
                     "bodies fill the %u MiB that a worker keeps for them", MAX_WORKER_BYTES >> 20);
        turn_away(exchange, &error);
    }
}

static void drop_body(struct exchange *exchange)
{
    struct push *push = exchange->state;
    exchange->client->http->body_bytes -= push->body.bytes.count;
    exchange->client->http->held_bytes -= push->was_held ? push->body.bytes.count : 0;
    body_free(&push->body);
    push->decoding.body = (struct text){0};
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
    exchange->client->http->held_bytes += push->was_held ? 0 : push->body.bytes.count;
    push->was_held = true;
    exchange_allow(exchange, COMMIT_MS, "the answer was not ready in time");
    worker_schedule(exchange->worker, &exchange->step, SHORTLY);
}

static bool has_old(struct exchange *exchange, struct text part)
{
    struct push *push = exchange->state;
    const struct decoder *decoder = exchange->decoder;
    return decoder->has_dated &&
           decoder->has_dated(&push->decoding, part, backfill_old_before(exchange->worker));
}

static bool finds_no_room_to_wait(struct exchange *exchange)
{
    struct text body = ((const struct push *)exchange->state)->decoding.body;
    return exchange->client->http->held_bytes + body.size > MAX_WORKER_BYTES &&
           has_old(exchange, body);
}

static uint64_t count_accepted(const struct worker *worker)
{
    return intake_counts_total(worker->intake.counts) + worker->feed.without_sample;
}

static struct text next_slice(struct exchange *exchange)
{
    struct push *push = exchange->state;
    size_t size = push->slice_was_refused ? SLICE_AFTER_REFUSAL_BYTES : SLICE_BYTES;
    return exchange->decoder->slice(&push->decoding, push->receipt.fed, size);
}

static void feed_slice(struct exchange *exchange, struct text slice)
{
    struct push *push = exchange->state;
    struct worker *worker = exchange->worker;
    uint64_t accepted = count_accepted(worker), repeated = worker->feed.repeated;
    worker_resume_feed(worker, exchange->client->peer, push->delivery);
    exchange->decoder->decode(&push->decoding, slice);
    push->receipt.fed = (uint64_t)(slice.data + slice.size - push->decoding.body.data);
    push->receipt.accepted += count_accepted(worker) - accepted;
    push->has_repeats |= worker->feed.repeated != repeated;
    push->slice_was_refused = worker->intake.refusals != NULL;
    take_refusals(exchange);
    idempotency_mark(&push->idempotency, worker, &push->receipt);
}

/* A push of which a part has counted cannot be sent again, so a drain reads on, as it does in a
 * socket. Returns whether it has reached the end. */
static bool feed_rest(struct exchange *exchange)
{
    const struct push *push = exchange->state;
    do {
        struct text slice = next_slice(exchange);
        if (backfill_is_full(exchange->worker) && has_old(exchange, slice))
            return false;
        feed_slice(exchange, slice);
    } while (push->receipt.fed < push->body.bytes.count &&
             clock_monotonic_us() < exchange->client->http->drain_deadline_us);
    return push->receipt.fed == push->body.bytes.count;
}

/* Counts as refused the records that a drain left no time for. */
static void refuse_rest(struct exchange *exchange, const struct error *cause)
{
    struct push *push = exchange->state;
    struct text body = push->decoding.body;
    struct text rest = {body.data + push->receipt.fed, body.size - push->receipt.fed};
    struct error error;
    error_format(&error, cause->reason, "%s: only the first %zu bytes of the body were read",
                 cause->text, (size_t)push->receipt.fed);
    tally_add(&exchange->worker->intake.refusals, &error,
              exchange->decoder->count(&push->decoding, rest));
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
    if (backfill_must_wait(exchange->worker) && has_old(exchange, slice)) {
        hold(exchange);
        return;
    }
    feed_slice(exchange, slice);
    if (push->receipt.fed == push->body.bytes.count)
        await_commit(exchange);
    else
        worker_schedule(exchange->worker, &exchange->step, SOON);
}

/* ---- Answering ---- */

/* A push of which nothing counted is an error, so that `curl --fail` notices. */
static unsigned write_counts(struct exchange *exchange)
{
    const struct push *push = exchange->state;
    struct arena *arena = &exchange->worker->reply_arena;
    Welford__Refusal **refusals;
    size_t count = tally_encode(push->receipt.refusals, arena, &refusals);
    struct json_writer json;
    exchange_start_json(exchange, &json);
    json_put_count(&json, "accepted", push->receipt.accepted);
    json_put_count(&json, "refused", tally_total(push->receipt.refusals));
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
    return status;
}

static void answer(struct exchange *exchange)
{
    struct push *push = exchange->state;
    const struct decoder *decoder = exchange->decoder;
    drop_body(exchange);
    exchange_finish(exchange, decoder->answer
                                  ? decoder->answer(exchange, &push->decoding, &push->receipt)
                                  : write_counts(exchange));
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
    } else if (outcome == RECEIPT_KNOWN && push->receipt.fed == push->body.bytes.count) {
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

static bool end_body(struct exchange *exchange, struct error *error)
{
    struct push *push = exchange->state;
    size_t size = push->body.bytes.count;
    vec_reserve(&push->body.bytes, size + padding_of(exchange->decoder));
    push->decoding.body = (struct text){push->body.bytes.at, size};
    push->decoding.is_repeatable = push->idempotency.has_key;
    push->delivery = feeding_next_delivery(&exchange->worker->service->feeding);
    if (push->idempotency.has_key)
        idempotency_digest_body(&push->receipt, push->decoding.body);
    push->stage = PUSH_WAITING;
    return body_end(&push->body, error);
}

static void step(struct exchange *exchange)
{
    struct push *push = exchange->state;
    struct worker *worker = exchange->worker;
    struct error error;
    if (push->stage == PUSH_ARRIVING && !end_body(exchange, &error))
        refuse_body(exchange, &error);
    else if (push->stage == PUSH_WAITING)
        begin(exchange);
    else if (push->stage == PUSH_FEEDING)
        feed(exchange);
    else if (!worker_has_committed(worker, push->seals))
        worker_schedule(worker, &exchange->step, NEXT_COMMIT);
    else if (push->has_repeats && !commit_wait_is_over(&push->others, worker->service))
        worker_schedule(worker, &exchange->step, SHORTLY);
    else
        answer(exchange);
}

/* What was fed is in the worker's last seal, so a drain still answers for it. A push with a key
 * refuses no line for lack of time, as its next try can count the rest. */
static void interrupt(struct exchange *exchange, const struct error *cause)
{
    const struct push *push = exchange->state;
    if (push->stage == PUSH_COMMITTING && cause->reason == REASON(DRAINING))
        return;
    bool is_feeding = push->stage == PUSH_FEEDING;
    if (push->idempotency.has_key || push->stage < PUSH_FEEDING ||
        (is_feeding && push->receipt.fed == 0)) {
        turn_away(exchange, cause);
    } else if (is_feeding) {
        if (cause->reason != REASON(DRAINING) || !feed_rest(exchange))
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
    if (exchange->decoder->close)
        exchange->decoder->close(&push->decoding);
    free(push->decoding.state);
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

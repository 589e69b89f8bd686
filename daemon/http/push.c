/* /v1/push. The body is read whole before any of it counts, so an upload that breaks off can be
 * sent again. */
#include <strings.h>

#include "daemon/http/parameters.h"
#include "daemon/net/statsd.h"

#define MAX_BODY_BYTES (16u << 20)
#define MAX_WORKER_BYTES (64u << 20)
#define SLICE_BYTES (64u << 10)
#define SLICE_AFTER_REFUSAL_BYTES (8u << 10) /* a refusal costs many times what a sample does */
#define COMMIT_MS 30000
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct push {
    VEC(char) body;
    size_t fed;
    bool slice_was_refused, is_fed;
    uint64_t accepted;
    struct tally *refusals;
    uint64_t seals; /* it is committed once that many of the worker's are */
};

static void refuse_size(struct exchange *exchange)
{
    struct error error;
    error_format(&error, REASON(FRAME_TOO_LARGE), "a body may have at most %u MiB",
                 MAX_BODY_BYTES >> 20);
    exchange_fail(exchange, MHD_HTTP_CONTENT_TOO_LARGE, &error);
}

static void open_push(struct exchange *exchange)
{
    static const struct error not_plain = {
        REASON(UNSUPPORTED), "send StatsD lines as they are: not compressed, and not as a form"};
    const char *length = exchange_header(exchange, "Content-Length");
    const char *encoding = exchange_header(exchange, "Content-Encoding");
    const char *type = exchange_header(exchange, "Content-Type");
    if (length && strtoull(length, NULL, 10) > MAX_BODY_BYTES)
        refuse_size(exchange);
    else if ((encoding && strcasecmp(encoding, "identity") != 0) ||
             (type && strcasestr(type, "multipart/") == type))
        exchange_fail(exchange, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, &not_plain);
    else
        parameters_refuse_all(exchange);
}

static void receive(struct exchange *exchange, struct text part)
{
    struct push *push = exchange->state;
    struct http *http = exchange->client->http;
    if (push->body.count + part.size > MAX_BODY_BYTES) {
        refuse_size(exchange);
    } else if (http->body_bytes + part.size > MAX_WORKER_BYTES) {
        struct error error;
        error_format(&error, REASON(OVERLOADED),
                     "bodies fill the %u MiB that a worker keeps for them; nothing was counted",
                     MAX_WORKER_BYTES >> 20);
        exchange_fail(exchange, 0, &error);
    } else {
        vec_append(&push->body, part.data, part.size);
        http->body_bytes += part.size;
    }
}

static void drop_body(struct exchange *exchange)
{
    struct push *push = exchange->state;
    exchange->client->http->body_bytes -= push->body.count;
    vec_free(&push->body);
}

/* ---- Feeding ---- */

static void take_refusals(struct exchange *exchange)
{
    struct worker *worker = exchange->worker;
    if (worker->intake.refusals)
        tally_merge(&((struct push *)exchange->state)->refusals, worker->intake.refusals);
    worker_took_samples(worker, exchange->client->peer);
}

static void feed_slice(struct exchange *exchange)
{
    struct push *push = exchange->state;
    vec_reserve(&push->body, push->body.count + STATSD_PADDING);
    if (push->fed == 0 && push->body.count >= strlen(BYTE_ORDER_MARK) &&
        memcmp(push->body.at, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        push->fed = strlen(BYTE_ORDER_MARK);
    struct text slice = {push->body.at + push->fed, push->body.count - push->fed};
    size_t least =
        size_min(slice.size, push->slice_was_refused ? SLICE_AFTER_REFUSAL_BYTES : SLICE_BYTES);
    const char *newline = memchr(slice.data + least, '\n', slice.size - least);
    if (newline)
        slice.size = (size_t)(newline + 1 - slice.data);
    struct statsd_counts counts =
        statsd_feed(statsd_parser(exchange->worker, exchange->client->peer), slice);
    push->fed += slice.size;
    push->accepted += counts.accepted;
    push->slice_was_refused = counts.refused > 0;
    take_refusals(exchange);
}

/* The lines that a drain left no time for. */
static void refuse_rest(struct exchange *exchange, const struct error *cause)
{
    struct push *push = exchange->state;
    uint64_t lines = 1;
    for (size_t i = push->fed; i + 1 < push->body.count; i++)
        lines += push->body.at[i] == '\n';
    struct error error;
    error_format(&error, cause->reason, "%s: only the first %zu bytes of the body were read",
                 cause->text, push->fed);
    tally_add(&exchange->worker->intake.refusals, &error, lines);
    take_refusals(exchange);
}

static void await_commit(struct exchange *exchange)
{
    struct push *push = exchange->state;
    struct worker *worker = exchange->worker;
    drop_body(exchange);
    push->is_fed = true;
    push->seals = push->accepted ? worker->intake.sequence + !intake_is_empty(&worker->intake) : 0;
    worker_flush(worker);
    exchange_allow(exchange, COMMIT_MS,
                   "the samples are not committed yet, and may still be: sending them again could "
                   "count them twice");
    worker_schedule(worker, &exchange->step, SOON);
}

/* ---- Answering ---- */

/* A push of which nothing counted is an error, so that `curl --fail` notices. */
static void answer(struct exchange *exchange)
{
    const struct push *push = exchange->state;
    struct arena *arena = &exchange->worker->reply_arena;
    Welford__Refusal **refusals;
    size_t count = tally_encode(push->refusals, arena, &refusals);
    struct json_writer json;
    exchange_start_json(exchange, &json);
    json_put_count(&json, "accepted", push->accepted);
    json_put_count(&json, "refused", push->refusals ? push->refusals->total : 0);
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
    if (push->accepted == 0 && count > 0) {
        struct error error;
        error_format(&error, refusals[0]->reason, "%s", refusals[0]->message);
        json_put_error(&json, &error);
        status = exchange_status_for(error.reason);
    }
    json_finish(&json);
    arena_reset(arena);
    exchange_finish(exchange, status);
}

static bool check_can_commit(const struct worker *worker, struct error *error)
{
    struct store_status store;
    store_status(worker->service->store, &store);
    if (worker->draining)
        return error_set(error, REASON(DRAINING), "this node is stopping; nothing was counted");
    return !store.failing ||
           error_set(error, REASON(FAILED), "this node cannot commit, so nothing was counted: %s",
                     store.error.text);
}

static void step(struct exchange *exchange)
{
    struct push *push = exchange->state;
    struct worker *worker = exchange->worker;
    struct error error;
    if (push->is_fed && worker->committed >= push->seals) {
        answer(exchange);
    } else if (push->is_fed) {
        worker_schedule(worker, &exchange->step, NEXT_COMMIT);
    } else if (push->fed == 0 && !check_can_commit(worker, &error)) {
        exchange_fail(exchange, 0, &error);
    } else {
        feed_slice(exchange);
        if (push->fed == push->body.count)
            await_commit(exchange);
        else
            worker_schedule(worker, &exchange->step, SOON);
    }
}

/* What was fed is in the worker's last seal, so a drain still answers for it. */
static void interrupt(struct exchange *exchange, const struct error *error)
{
    const struct push *push = exchange->state;
    if (!push->is_fed && push->fed > 0) {
        refuse_rest(exchange, error);
        await_commit(exchange);
    } else if (!push->is_fed || error->reason != REASON(DRAINING)) {
        exchange_fail(exchange, 0, error);
    }
}

static void close_push(struct exchange *exchange)
{
    drop_body(exchange);
    tally_free(((struct push *)exchange->state)->refusals);
}

const struct route push_route = {
    .path = "/v1/push",
    .access = ACCESS_PUSH,
    .state_size = sizeof(struct push),
    .open = open_push,
    .receive = receive,
    .step = step,
    .interrupt = interrupt,
    .close = close_push,
};

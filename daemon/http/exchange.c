#include "daemon/http/exchange.h"

#include <strings.h>

#include "daemon/http/authorize.h"
#include "daemon/http/decoder.h"
#include "daemon/http/guard.h"
#include "daemon/server/lease.h"

#define HEAD_MS 10000
#define BODY_MS 60000
#define WORK_MS 60000
#define ANSWER_MS (LEASE_MAX_MS + 5000) /* a reader that is only slow learns of the lease's end */
#define NEXT_REQUEST_MS 30000
#define BLOCK_BYTES (32u << 10)

static const char *const common_headers[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
     "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Cache-Control", "no-store"},
};

const char *exchange_header(const struct exchange *exchange, const char *name)
{
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

struct header_count {
    const char *name;
    unsigned count;
};

static enum MHD_Result count_header(void *context, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    (void)kind, (void)value;
    struct header_count *counted = context;
    counted->count += strcasecmp(name, counted->name) == 0;
    return MHD_YES;
}

unsigned exchange_count_headers(const struct exchange *exchange, const char *name)
{
    struct header_count counted = {name, 0};
    MHD_get_connection_values(exchange->connection, MHD_HEADER_KIND, count_header, &counted);
    return counted.count;
}

void exchange_allow(struct exchange *exchange, int64_t ms, const char *if_late)
{
    exchange->if_late = if_late;
    client_allow(exchange->client, ms);
}

static void suspend(struct exchange *exchange)
{
    exchange->suspended = true;
    MHD_suspend_connection(exchange->connection);
}

static void resume(struct exchange *exchange)
{
    if (!exchange->suspended)
        return;
    exchange->suspended = false;
    MHD_resume_connection(exchange->connection);
    http_wake(exchange->client->http);
}

static void end_route(struct exchange *exchange)
{
    task_cancel(&exchange->step);
    if (exchange->state && exchange->route && exchange->route->close)
        exchange->route->close(exchange);
    free(exchange->state);
    exchange->state = NULL;
    question_close(exchange->question);
    exchange->question = NULL;
}

static void count_memory(struct exchange *exchange)
{
    client_hold_answer(exchange->client, exchange->output.capacity);
}

static void count_refusal(struct exchange *exchange, const struct error *error)
{
    if (!exchange->refused)
        client_count_refusal(exchange->client, error);
    exchange->refused = true;
}

/* ---- Writing ---- */

void exchange_write(struct exchange *exchange, const char *data, size_t size)
{
    vec_append(&exchange->output, data, size);
}

bool exchange_take(const char *data, size_t size, void *exchange)
{
    exchange_write(exchange, data, size);
    return true;
}

void exchange_start_json(struct exchange *exchange, struct json_writer *json)
{
    exchange->content_type = "application/json";
    json_start(json, exchange_take, exchange);
}

void exchange_send(struct exchange *exchange)
{
    count_memory(exchange);
    if (exchange->output.count == 0)
        return;
    exchange->status = MHD_HTTP_OK;
    resume(exchange);
}

void exchange_finish(struct exchange *exchange, unsigned status)
{
    end_route(exchange);
    count_memory(exchange);
    exchange->status = status;
    resume(exchange);
}

unsigned exchange_status_for(reason_t reason)
{
    switch (reason) {
    case REASON(FAILED):
    case REASON(CONNECTION_LIMIT):
    case REASON(OVERLOADED):
    case REASON(DRAINING):
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    case REASON(TIMED_OUT):
        return MHD_HTTP_GATEWAY_TIMEOUT;
    case REASON(UNAUTHENTICATED):
        return MHD_HTTP_UNAUTHORIZED;
    case REASON(FORBIDDEN):
        return MHD_HTTP_FORBIDDEN;
    case REASON(NOT_FOUND):
        return MHD_HTTP_NOT_FOUND;
    default:
        return MHD_HTTP_BAD_REQUEST;
    }
}

/* Marks an answer that has begun as incomplete. HTTP/1.0 has no last chunk to leave out, so this
 * adds text that no parser takes for JSON or for a metric. */
static void break_off(struct exchange *exchange, const struct error *error)
{
    static const char words[] = "\nThe answer broke off: ";
    exchange_write(exchange, words, strlen(words));
    exchange_write(exchange, error->text, strlen(error->text));
    exchange->broken = true;
}

void exchange_fail(struct exchange *exchange, unsigned status, const struct error *error)
{
    /* A GET of an unknown path is not counted, since browsers ask for icons and the like of their
     * own accord. With any other method, a sender was misdirected. */
    if (error->reason != REASON(NOT_FOUND) || !exchange->only_reads)
        count_refusal(exchange, error);
    if (exchange->stage == EXCHANGE_ANSWERING) {
        break_off(exchange, error);
    } else if (exchange->decoder && exchange->decoder->fail) {
        exchange->output.count = 0;
        exchange->decoder->fail(exchange, error);
    } else {
        struct json_writer json;
        exchange->output.count = 0;
        exchange_start_json(exchange, &json);
        json_put_error(&json, error);
        json_finish(&json);
    }
    exchange_finish(exchange, status ? status : exchange_status_for(error->reason));
}

/* ---- Answering ---- */

void exchange_pull_reply(struct exchange *exchange,
                         void (*put)(struct exchange *exchange, const Welford__Reply *reply))
{
    struct arena *arena = &exchange->worker->reply_arena;
    const Welford__Reply *reply = question_next(exchange->question, arena);
    if (reply && reply->body_case == WELFORD__REPLY__BODY_ERROR)
        exchange_fail(exchange, 0, question_error(exchange->question));
    else if (reply)
        put(exchange, reply);
    arena_reset(arena);
}

static void step(struct task *task)
{
    struct exchange *exchange = OWNER_OF(task, struct exchange, step);
    if (exchange->output.count == 0 ||
        (exchange->question && question_has_failed(exchange->question)))
        exchange->route->step(exchange);
}

static ssize_t on_read(void *context, uint64_t position, char *into, size_t capacity)
{
    (void)position;
    struct exchange *exchange = context;
    size_t size = size_min(capacity, exchange->output.count - exchange->sent);
    if (size == 0 && !exchange->state)
        return exchange->broken ? MHD_CONTENT_READER_END_WITH_ERROR
                                : MHD_CONTENT_READER_END_OF_STREAM;
    if (size == 0) {
        suspend(exchange);
        return 0;
    }
    memcpy(into, exchange->output.at + exchange->sent, size);
    exchange->client->read_ms = worker_now_ms(exchange->worker);
    exchange->sent += size;
    if (exchange->sent == exchange->output.count) {
        exchange->sent = exchange->output.count = 0;
        if (exchange->state)
            worker_schedule(exchange->worker, &exchange->step, SOON);
    }
    return (ssize_t)size;
}

static void add_headers(const struct exchange *exchange, struct MHD_Response *response)
{
    MHD_add_response_header(response, "Content-Type", exchange->content_type);
    if (exchange->header[0])
        MHD_add_response_header(response, exchange->header[0], exchange->header[1]);
    if (*exchange->warnings)
        MHD_add_response_header(response, "Welford-Warnings", exchange->warnings);
    for (size_t i = 0; i < LENGTH(common_headers); i++)
        MHD_add_response_header(response, common_headers[i][0], common_headers[i][1]);
    if (exchange->status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, "Allow", route_methods(exchange->route));
    /* Not Basic, or a browser would put its own dialog over the page's. */
    if (exchange->status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer realm=\"welford\"");
    if (exchange->status == MHD_HTTP_SERVICE_UNAVAILABLE)
        MHD_add_response_header(response, "Retry-After", "1");
    if (exchange->is_replayed)
        MHD_add_response_header(response, "Idempotent-Replayed", "true");
    if (exchange->client->refusal || exchange->worker->draining)
        MHD_add_response_header(response, "Connection", "close");
}

static enum MHD_Result respond(struct exchange *exchange)
{
    const struct file *file = exchange->status == MHD_HTTP_OK ? exchange->file : NULL;
    uint64_t size = exchange->state ? MHD_SIZE_UNKNOWN : exchange->output.count;
    struct MHD_Response *response =
        file ? MHD_create_response_from_buffer(file->size, (void *)file->data,
                                               MHD_RESPMEM_PERSISTENT)
             : MHD_create_response_from_callback(size, BLOCK_BYTES, on_read, exchange, NULL);
    if (!response)
        return MHD_NO;
    exchange->stage = EXCHANGE_ANSWERING;
    exchange_allow(exchange, ANSWER_MS, "an HTTP answer was not read in time");
    /* libmicrohttpd 0.9.75 would send the last chunk of a body that HEAD must not have. */
    if (exchange->is_head && size == MHD_SIZE_UNKNOWN)
        MHD_set_response_options(response, MHD_RF_HTTP_VERSION_1_0_ONLY, MHD_RO_END);
    add_headers(exchange, response);
    enum MHD_Result result = MHD_queue_response(exchange->connection, exchange->status, response);
    MHD_destroy_response(response);
    return result;
}

/* ---- Reading ---- */

void *exchange_on_begin(void *unused, const char *target, struct MHD_Connection *connection)
{
    (void)unused, (void)target;
    struct client *client = client_of(connection);
    struct exchange *exchange = client->exchange = must_zalloc(sizeof *exchange);
    exchange->worker = client->http->worker;
    exchange->client = client;
    exchange->connection = connection;
    exchange->step.run = step;
    client->has_asked = true;
    client->read_ms = worker_now_ms(exchange->worker);
    exchange_allow(exchange, client->refusal ? REFUSED_REQUEST_MS : HEAD_MS,
                   "the head of an HTTP request did not arrive in time");
    return exchange;
}

static void open_route(struct exchange *exchange, const char *path, const char *method)
{
    struct error error;
    const struct route *route = exchange->route = route_find(exchange, path);
    const char *coding = exchange_header(exchange, "Transfer-Encoding");
    if (exchange->client->refusal) {
        exchange_fail(exchange, 0, exchange->client->refusal);
    } else if (coding && strcasecmp(coding, "chunked") != 0) {
        /* libmicrohttpd 0.9.75 would wait for the client to close, and 1.0 answers 501 itself. */
        error_format(&error, REASON(BAD_REQUEST),
                     "the Transfer-Encoding \"%s\" is not understood: send chunked alone, or only "
                     "a Content-Length",
                     TEXT_EXCERPT(text_of(coding)));
        exchange_fail(exchange, MHD_HTTP_NOT_IMPLEMENTED, &error);
    } else if (exchange_count_headers(exchange, "Transfer-Encoding") > 1) {
        error_format(&error, REASON(BAD_REQUEST), "the Transfer-Encoding is given twice");
        exchange_fail(exchange, 0, &error);
    } else if (!guard_admits(exchange, method, &error)) {
        exchange_fail(exchange, MHD_HTTP_FORBIDDEN, &error);
    } else if (!route) {
        error_format(&error, REASON(NOT_FOUND), "there is nothing at %s; %ssee /openapi.json",
                     TEXT_EXCERPT(text_of(path)),
                     exchange->only_reads ? "" : "POST StatsD lines to /v1/push, or ");
        exchange_fail(exchange, 0, &error);
    } else if (!route_takes(route, method)) {
        error_format(&error, REASON(BAD_REQUEST), "%s takes %s, not %s",
                     TEXT_EXCERPT(text_of(path)), route_methods(route),
                     TEXT_EXCERPT(text_of(method)));
        exchange_fail(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, &error);
    } else if (!authorize(exchange, &error)) {
        exchange_fail(exchange, 0, &error);
    } else {
        exchange->state = must_zalloc(size_max(route->state_size, 1));
        exchange_allow(exchange, BODY_MS, "the body of an HTTP request did not arrive in time");
        if (route->open)
            route->open(exchange);
    }
}

static bool has_body(const struct exchange *exchange)
{
    const char *length = exchange_header(exchange, "Content-Length");
    return exchange_header(exchange, "Transfer-Encoding") || (length && strcmp(length, "0") != 0);
}

enum MHD_Result exchange_on_request(void *unused, struct MHD_Connection *connection,
                                    const char *path, const char *method, const char *version,
                                    const char *body, size_t *body_size, void **context)
{
    (void)unused, (void)connection, (void)version;
    struct exchange *exchange = *context;
    if (exchange->client->is_cut)
        return MHD_NO;
    if (exchange->stage == EXCHANGE_READING_HEAD) {
        exchange->stage = EXCHANGE_READING_BODY;
        exchange->is_head = strcmp(method, "HEAD") == 0;
        exchange->only_reads = exchange->is_head || strcmp(method, "GET") == 0;
        open_route(exchange, path, method);
        /* To answer before the request is whole closes the connection, which is worth it only to
         * avoid reading a body. */
        exchange->client->may_be_sending = exchange->status && has_body(exchange);
        return exchange->client->may_be_sending ? respond(exchange) : MHD_YES;
    }
    if (*body_size > 0) {
        if (exchange->state && exchange->route->receive)
            exchange->route->receive(exchange, (struct text){body, *body_size});
        *body_size = 0;
        return MHD_YES;
    }
    if (exchange->status)
        return respond(exchange);
    exchange->stage = EXCHANGE_WORKING;
    exchange_allow(exchange, WORK_MS, "the answer was not ready in time");
    worker_schedule(exchange->worker, &exchange->step, SOON);
    suspend(exchange);
    return MHD_YES;
}

/* ---- Ending ---- */

bool exchange_interrupt(struct exchange *exchange, const struct error *error)
{
    bool is_working = exchange->stage == EXCHANGE_WORKING;
    if (is_working && !exchange->status && exchange->route->interrupt)
        exchange->route->interrupt(exchange, error);
    else if (is_working && !exchange->status)
        exchange_fail(exchange, 0, error);
    return is_working;
}

void exchange_cut(struct exchange *exchange, const struct error *error)
{
    count_refusal(exchange, error);
    vec_free(&exchange->output);
    exchange->sent = 0;
    exchange->broken = true;
    exchange_finish(exchange, MHD_HTTP_SERVICE_UNAVAILABLE);
}

void exchange_on_end(void *unused, struct MHD_Connection *connection, void **context,
                     enum MHD_RequestTerminationCode code)
{
    (void)unused;
    struct exchange *exchange = *context;
    if (!exchange)
        return;
    struct client *client = exchange->client;
    /* libmicrohttpd 0.9.75 frees a failed connection at its next event, and it may have none. It
     * does look at those with a timeout of their own. */
    if (code != MHD_REQUEST_TERMINATED_COMPLETED_OK) {
        MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, 1u);
        http_wake(client->http);
    }
    if (exchange->stage <= EXCHANGE_READING_BODY) {
        struct error error;
        error_format(&error, REASON(BAD_REQUEST),
                     "the %s of an HTTP request was malformed, too long or cut short",
                     exchange->stage == EXCHANGE_READING_HEAD ? "head" : "body");
        count_refusal(exchange, &error);
        client->may_be_sending = true;
    }
    end_route(exchange);
    vec_free(&exchange->output);
    free(exchange);
    *context = client->exchange = NULL;
    client_hold_answer(client, 0);
    client_allow(client, NEXT_REQUEST_MS);
}

#include "daemon/http/http.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/config/values.h"
#include "daemon/http/authorize.h"
#include "daemon/http/exchange.h"
#include "daemon/http/idempotency.h"
#include "daemon/http/sniff.h"
#include "daemon/http/tcp_info.h"

#define FIRST_REQUEST_MS 10000
#define TURNS_BETWEEN_RESTS 32
#define MAX_ANSWER_BYTES (128u << 20) /* for each worker */
#define CONNECTION_BYTES (64u << 10)  /* holds a request's head, and then a chunk of its answer */

/* Without this flag, libmicrohttpd 1.0 takes a connection only in its next run, and may then close
 * it without notice. 0.9.75 takes it at once and ignores the flag. It is given by its number, so
 * that a build against 0.9.75 still works once the library is upgraded. */
#define USE_NO_THREAD_SAFETY (1u << 19)

/* ---- A client ---- */

struct client *client_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

void client_allow(struct client *client, int64_t ms)
{
    client->deadline_ms = worker_now_ms(client->http->worker) + ms;
}

void client_count_refusal(const struct client *client, const struct error *error)
{
    if (error->reason != REASON(DRAINING))
        refusals_add(&client->http->worker->service->refusals, error, client->peer);
}

/* Breaks the client's socket, which libmicrohttpd then closes. A request that is under way is
 * counted as refused with `error`. */
static void cut(struct client *client, const struct error *error)
{
    if (client->is_cut)
        return;
    client->is_cut = true;
    if (client->exchange) {
        exchange_cut(client->exchange, error);
        /* A reset, since an orderly close can pass for the end of an answer. */
        (void)connect(client->descriptor, &(struct sockaddr){.sa_family = AF_UNSPEC},
                      sizeof(struct sockaddr));
    }
    shutdown(client->descriptor, SHUT_RDWR);
}

static struct client *find_slowest_reader(const struct client *spared)
{
    struct client *slowest = NULL, *client;
    TAILQ_FOREACH (client, &spared->http->clients, link)
        if (client != spared && client->answer_bytes > 0 &&
            (!slowest || client->read_ms < slowest->read_ms))
            slowest = client;
    return slowest;
}

void client_hold_answer(struct client *client, size_t bytes)
{
    struct http *http = client->http;
    bool grows = bytes > client->answer_bytes;
    http->answer_bytes += bytes - client->answer_bytes;
    client->answer_bytes = bytes;
    struct client *slowest;
    while (grows && http->answer_bytes > MAX_ANSWER_BYTES &&
           (slowest = find_slowest_reader(client))) {
        struct error error;
        error_format(&error, REASON(OVERLOADED),
                     "unread HTTP answers fill the %u MiB that a worker keeps for them",
                     MAX_ANSWER_BYTES >> 20);
        cut(slowest, &error);
    }
}

static void forget(struct client *client)
{
    struct worker *worker = client->http->worker;
    if (!client->has_asked && socket_has_received(client->descriptor)) {
        struct error error;
        /* libmicrohttpd does not look at what comes with a reset. */
        if (socket_was_reset_unanswered(client->descriptor))
            error_format(&error, REASON(BAD_REQUEST),
                         "an HTTP client reset its connection before its request was read");
        else if (worker->service->config->tls_cert)
            error_format(&error, REASON(TLS_FAILED),
                         "a TLS connection ended with no HTTP request: the client may not trust "
                         "the certificate, or may want the native port");
        else
            error_format(&error, REASON(WRONG_PROTOCOL), "what was sent is not an HTTP request");
        client_count_refusal(client, &error);
    }
    static const struct connection_hooks only_lingers = {0};
    /* Closing a socket with unread input resets it, which could destroy the answer. */
    int lingering = client->may_be_sending && !client->is_cut && !worker->stopping
                        ? fcntl(client->descriptor, F_DUPFD_CLOEXEC, 0)
                        : -1;
    TAILQ_REMOVE(&client->http->clients, client, link);
    identity_release(client->identity);
    free(client->refusal);
    free(client);
    if (lingering >= 0)
        connection_finish(connection_open(worker, &only_lingers, lingering));
    else
        worker_forget_connection(worker);
}

/* libmicrohttpd keeps the certificate that it started with, so each session is given the newest. */
static void set_identity(struct client *client, struct MHD_Connection *connection)
{
    client->identity = identity_hold(client->http->worker->in_force.identity);
    if (!client->identity)
        return;
    gnutls_session_t session =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
    if (gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, client->identity->credentials) < 0)
        log_fatal("out of memory for a TLS session");
}

static void on_connection(void *context, struct MHD_Connection *connection, void **client,
                          enum MHD_ConnectionNotificationCode code)
{
    struct http *http = context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *client = http->arriving;
        http->arriving = NULL;
        set_identity(*client, connection);
    } else {
        forget(*client);
    }
}

/* ---- The loop ---- */

void http_wake(struct http *http)
{
    http->unprompted_turns = 0;
    if (!http->serve.queue)
        worker_schedule(http->worker, &http->serve, SOON);
}

static void end_rest(struct task *task)
{
    http_wake(OWNER_OF(task, struct http, rest));
}

/* libmicrohttpd 0.9.75 claims to have work for as long as a TLS handshake waits for its client. */
static bool may_be_spinning(struct http *http)
{
    if (!http->worker->service->config->tls_cert ||
        ++http->unprompted_turns % TURNS_BETWEEN_RESTS != 0)
        return false;
    struct client *client;
    TAILQ_FOREACH (client, &http->clients, link)
        if (!client->has_asked)
            return true;
    return false;
}

/* This file enforces the deadlines, so the library's only timeout is "at once". */
static void serve(struct task *task)
{
    struct http *http = OWNER_OF(task, struct http, serve);
    MHD_UNSIGNED_LONG_LONG timeout_ms;
    MHD_run(http->daemon);
    if (MHD_get_timeout(http->daemon, &timeout_ms) == MHD_NO || task->queue)
        return;
    if (may_be_spinning(http))
        worker_schedule(http->worker, &http->rest, SHORTLY);
    else
        worker_schedule(http->worker, task, SOON);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    http_wake(poll->data);
}

static void end_wait(struct client *client, const struct error *error)
{
    if (!client->exchange || !exchange_interrupt(client->exchange, error))
        cut(client, error);
}

/* libmicrohttpd 0.9.75 misses a close that arrives with the last data. This makes the socket report
 * the close again. */
static void notice_close(const struct client *client)
{
    if (recv(client->descriptor, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) == 0)
        shutdown(client->descriptor, SHUT_RD);
}

static void check_deadlines(struct worker *worker)
{
    struct http *http = protocol_worker(&http_protocol, worker);
    struct client *client;
    TAILQ_FOREACH (client, &http->clients, link) {
        if (!client->exchange || client->exchange->stage <= EXCHANGE_READING_BODY)
            notice_close(client);
        if (client->deadline_ms > worker_now_ms(http->worker))
            continue;
        struct error error;
        error_format(&error, REASON(TIMED_OUT), "%s",
                     client->exchange ? client->exchange->if_late : "");
        end_wait(client, &error);
    }
}

static void start(struct worker *worker)
{
    struct http *http = protocol_worker(&http_protocol, worker);
    http->worker = worker;
    http->serve.run = serve;
    http->rest.run = end_rest;
    TAILQ_INIT(&http->clients);
    gethostname(http->host_name, sizeof http->host_name - 1);
}

static void start_daemon(struct http *http)
{
    struct worker *worker = http->worker;
    const struct identity *identity = worker->service->config->identity;
    struct MHD_OptionItem tls[] = {
        {MHD_OPTION_HTTPS_MEM_CERT, 0, identity ? identity->certificate.data : NULL},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, identity ? identity->key.data : NULL},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END, 0, NULL},
    };
    if (!identity)
        tls[0].option = MHD_OPTION_END;
    unsigned flags =
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME | USE_NO_THREAD_SAFETY;
    /* clang-format off */
    http->daemon = MHD_start_daemon(
        identity ? flags | MHD_USE_TLS : flags, 0, NULL, NULL,
        exchange_on_request, NULL,
        MHD_OPTION_URI_LOG_CALLBACK, exchange_on_begin, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, exchange_on_end, NULL,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, http,
        MHD_OPTION_CONNECTION_LIMIT, UINT_MAX, /* the listener has its own */
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
        MHD_OPTION_ARRAY, tls,
        MHD_OPTION_END);
    /* clang-format on */
    if (!http->daemon)
        log_fatal("start the HTTP server: %s", strerror(errno));
    uv_poll_init(&worker->loop, &http->poll,
                 MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
    http->poll.data = http;
    uv_poll_start(&http->poll, UV_READABLE, on_ready);
}

void http_adopt(struct worker *worker, int descriptor, const struct error *refusal)
{
    struct http *http = protocol_worker(&http_protocol, worker);
    if (!http->daemon)
        start_daemon(http);
    struct client *client = http->arriving = must_zalloc(sizeof *client);
    client->http = http;
    client->descriptor = descriptor;
    client->refusal = refusal ? must_copy(refusal, sizeof *refusal) : NULL;
    client_allow(client, refusal ? REFUSED_REQUEST_MS : FIRST_REQUEST_MS);
    TAILQ_INSERT_TAIL(&http->clients, client, link);

    struct sockaddr_in6 peer = {.sin6_family = AF_INET6}; /* large enough for either family */
    socklen_t size = sizeof peer;
    getpeername(descriptor, (struct sockaddr *)&peer, &size);
    peer_format((struct sockaddr *)&peer, client->peer);
    MHD_add_connection(http->daemon, descriptor, (struct sockaddr *)&peer, size);
    if (http->arriving) { /* the library has closed it */
        client->has_asked = true;
        forget(client);
    }
    http_wake(http);
}

static void adopt(struct worker *worker, int descriptor, const struct error *refusal)
{
    (worker->service->config->tls_cert ? sniff_adopt : http_adopt)(worker, descriptor, refusal);
}

/* ---- Ending ---- */

static void check_grants(struct worker *worker)
{
    struct http *http = protocol_worker(&http_protocol, worker);
    struct client *client;
    TAILQ_FOREACH (client, &http->clients, link)
        if (client->exchange)
            authorize_again(client->exchange);
}

/* Ends the requests that wait, and lets the answers that are under way go on. */
static void drain(struct worker *worker)
{
    struct http *http = protocol_worker(&http_protocol, worker);
    http->drain_deadline_us = clock_monotonic_us() + WORKER_DRAIN_READ_US;
    struct client *client;
    TAILQ_FOREACH (client, &http->clients, link)
        if (client->exchange)
            exchange_interrupt(client->exchange, &worker_stopping);
        else
            cut(client, &worker_stopping);
}

static void stop_daemon(struct worker *worker)
{
    struct http *http = protocol_worker(&http_protocol, worker);
    if (!http->daemon)
        return;
    struct client *client;
    TAILQ_FOREACH (client, &http->clients, link)
        cut(client, &worker_stopping);
    uv_close((uv_handle_t *)&http->poll, NULL);
    MHD_run(http->daemon); /* it may not be stopped before it has resumed every connection */
    MHD_stop_daemon(http->daemon);
    task_cancel(&http->serve);
    task_cancel(&http->rest);
    http->daemon = NULL;
}

/* ---- Its row in the table of protocols ---- */

static const struct config_option options[] = {
    {"http", "HOST:PORT", "serve JSON, Prometheus and the page here, or off", &value_port_or_off,
     offsetof(struct http_settings, port), .by_default = "127.0.0.1:7820"},
    {"http-host", "NAME", "answer HTTP requests for this name too; repeatable", &value_hosts,
     offsetof(struct http_settings, hosts), .repeatable = true, .is_not_compared = true},
    {0},
};

static const struct connection_hooks hooks = {
    .clients_resend = true,
    .adopt = adopt,
    .close_adopted = stop_daemon,
};

const struct protocol http_protocol = {
    .options = {"HTTP", options, sizeof(struct http_settings), .is_securable = true},
    .node_size = sizeof(struct shared_receipts),
    .worker_size = sizeof(struct http),
    .connection = &hooks,
    .open = idempotency_open,
    .close = idempotency_close,
    .start = start,
    .tick = check_deadlines,
    .committed = idempotency_committed,
    .reloaded = check_grants,
    .drain = drain,
    .stop = stop_daemon,
};

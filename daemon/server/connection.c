#include "daemon/server/connection.h"

#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "daemon/server/tls.h"

#define BACKED_UP_BYTES (64u << 10)
#define LINGER_MS 2000
#define KEEPALIVE_SECONDS 60

struct pending_write {
    uv_write_t request;
    char data[];
};

void peer_format(const struct sockaddr *address, char out[PEER_TEXT_SIZE])
{
    char host[INET6_ADDRSTRLEN] = "";
    uv_ip_name(address, host, sizeof host);
    unsigned port = ntohs(((const struct sockaddr_in *)(const void *)address)->sin_port);
    snprintf(out, PEER_TEXT_SIZE, address->sa_family == AF_INET6 ? "[%s]:%u" : "%s:%u", host, port);
}

int connection_descriptor(const struct connection *connection)
{
    int descriptor = -1;
    uv_fileno((const uv_handle_t *)&connection->tcp, &descriptor);
    return descriptor;
}

/* ---- The hooks' defaults ---- */

uv_buf_t connection_space(struct connection *connection)
{
    return connection->hooks->space
               ? connection->hooks->space(connection)
               : uv_buf_init(connection->worker->scratch, WORKER_SCRATCH_BYTES);
}

void connection_end_input(struct connection *connection)
{
    (connection->hooks->ended ? connection->hooks->ended : connection_finish)(connection);
}

static bool has_unread_input(const struct connection *connection)
{
    int size;
    return ioctl(connection_descriptor(connection), FIONREAD, &size) == 0 && size > 0;
}

/* A drain is a refusal only for a client whose input it cuts off. */
void connection_refuse(struct connection *connection, const struct error *error)
{
    if (connection->hooks->refuse) {
        connection->hooks->refuse(connection, error);
    } else if (connection->state == CONNECTION_OPEN) {
        if (error->reason != REASON(DRAINING) || has_unread_input(connection))
            refusals_add(&connection->worker->service->refusals, error, connection->peer);
        connection_finish(connection);
    }
}

/* ---- Opening, reading and closing ---- */

static void on_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;
    if (--connection->open_handles > 0)
        return;
    struct worker *worker = connection->worker;
    if (connection->hooks->closed)
        connection->hooks->closed(connection);
    TAILQ_REMOVE(&worker->connections, connection, link);
    tls_free(connection->tls);
    free(connection);
    worker_forget_connection(worker);
}

void connection_close(struct connection *connection)
{
    if (connection->state == CONNECTION_CLOSING)
        return;
    connection_stop_input(connection);
    ration_hold_output(connection, 0);
    connection->state = CONNECTION_CLOSING;
    uv_close((uv_handle_t *)&connection->tcp, on_closed);
    uv_close((uv_handle_t *)&connection->timer, on_closed);
}

static uv_buf_t space_to_read_into(struct connection *connection)
{
    struct worker *worker = connection->worker;
    if (connection->tls)
        return uv_buf_init(worker->ciphertext, sizeof worker->ciphertext);
    return connection->state == CONNECTION_OPEN
               ? connection_space(connection)
               : uv_buf_init(worker->scratch, WORKER_SCRATCH_BYTES);
}

/* `size` is the number of bytes that were read into `space`, or one of libuv's errors. */
static void take_read(struct connection *connection, ssize_t size, const uv_buf_t *space)
{
    if (size == UV_EOF) {
        connection->input_ended = true;
        if (connection->state == CONNECTION_OPEN)
            connection_end_input(connection);
        else if (connection->output_ended)
            connection_close(connection);
    } else if (size == UV_ENOBUFS && space->len == 0) {
        connection->hooks->bytes(connection, (struct text){space->base, 0});
    } else if (size < 0) {
        connection_close(connection);
    } else if (size > 0 && connection->tls) {
        tls_received(connection->tls, (struct text){space->base, (size_t)size});
    } else if (size > 0 && connection->state == CONNECTION_OPEN) {
        connection->ration.has_spoken = !connection->doubted;
        connection->hooks->bytes(connection, (struct text){space->base, (size_t)size});
    }
}

size_t connection_peek_for_backfill(struct connection *connection)
{
    struct worker *worker = connection->worker;
    if (!connection->hooks->has_dated || connection->state != CONNECTION_OPEN)
        return SIZE_MAX;
    ssize_t size =
        recv(connection_descriptor(connection), worker->scratch, WORKER_SCRATCH_BYTES, MSG_PEEK);
    if (size <= 0)
        return 1; /* the read finds the end or the error, or a byte that came meanwhile */
    struct text input = {worker->scratch, (size_t)size};
    dated_test *has_dated = connection->hooks->has_dated;
    return has_dated && has_dated(input, backfill_old_before(worker)) ? 0 : input.size;
}

static void on_space(uv_handle_t *handle, size_t suggested, uv_buf_t *space)
{
    (void)suggested;
    size_t allowed = ration_read_bytes(handle->data); /* first, as it may use the scratch */
    *space = space_to_read_into(handle->data);
    *space = (uv_buf_t){allowed > 0 ? space->base : NULL, size_min(space->len, allowed)};
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *space)
{
    if (size == UV_ENOBUFS && !space->base) {
        /* It has had its share of this turn, or is held. libuv lets no read stop in on_space. */
        connection_update_reading(stream->data);
        return;
    }
    take_read(stream->data, size, space);
    if (size >= 0)
        ration_count_read(stream->data, (size_t)size, (size_t)size < space->len);
}

void connection_update_reading(struct connection *connection)
{
    if (connection->state == CONNECTION_CLOSING || connection->input_ended)
        return;
    if (connection->backed_up || connection->ration.starved || connection->ration.gathering ||
        connection->ration.held)
        uv_read_stop((uv_stream_t *)&connection->tcp);
    else
        uv_read_start((uv_stream_t *)&connection->tcp, on_space, on_read);
}

/* Returns whether there may be more. */
static bool read_once(struct connection *connection)
{
    if (connection->hooks->clients_resend || connection->state != CONNECTION_OPEN ||
        connection->input_ended)
        return false;
    if (backfill_is_full(connection->worker) && connection_peek_for_backfill(connection) == 0)
        return false;
    uv_buf_t space = space_to_read_into(connection);
    ssize_t size = read(connection_descriptor(connection), space.base, space.len);
    if (size >= 0 || errno != EAGAIN)
        take_read(connection, size == 0 ? UV_EOF : size, &space);
    return size > 0;
}

void connections_read_rest(struct worker *worker, int64_t deadline_us)
{
    for (bool more = true; more;) {
        more = false;
        struct connection *connection;
        TAILQ_FOREACH (connection, &worker->connections, link)
            more |= clock_monotonic_us() < deadline_us && read_once(connection);
    }
}

struct connection *connection_open(struct worker *worker, const struct connection_hooks *hooks,
                                   int descriptor)
{
    struct connection *connection = must_zalloc(size_max(hooks->size, sizeof *connection));
    connection->worker = worker;
    connection->hooks = hooks;
    TAILQ_INSERT_TAIL(&worker->connections, connection, link);
    uv_tcp_init(&worker->loop, &connection->tcp);
    uv_timer_init(&worker->loop, &connection->timer);
    connection->tcp.data = connection->timer.data = connection;
    connection->open_handles = 2;

    struct sockaddr_in6 peer = {.sin6_family = AF_INET6}; /* large enough for either family */
    getpeername(descriptor, (struct sockaddr *)&peer, &(socklen_t){sizeof peer});
    peer_format((struct sockaddr *)&peer, connection->peer);
    if (uv_tcp_open(&connection->tcp, descriptor) < 0) {
        close(descriptor);
        connection_close(connection);
        return connection;
    }
    uv_tcp_nodelay(&connection->tcp, 1);
    uv_tcp_keepalive(&connection->tcp, 1, KEEPALIVE_SECONDS);
    if (hooks->opened)
        hooks->opened(connection);
    connection_update_reading(connection);
    return connection;
}

void connection_secure(struct connection *connection)
{
    connection->tls = tls_open(connection);
}

static void on_doubt_over(uv_timer_t *timer)
{
    static const struct error late = {REASON(TIMED_OUT),
                                      "the connection did not finish its handshake in time"};
    struct connection *connection = timer->data;
    connection_refuse(connection, &late);
}

void connection_doubt(struct connection *connection, uint64_t ms)
{
    connection->doubted = true;
    if (connection->state == CONNECTION_OPEN)
        uv_timer_start(&connection->timer, on_doubt_over, ms, 0);
}

void connection_admit(struct connection *connection)
{
    connection->doubted = false;
    connection->ration.has_spoken = true;
    uv_timer_stop(&connection->timer);
}

/* ---- Writing and finishing ---- */

static void count_output(struct connection *connection)
{
    ration_hold_output(connection, connection->tcp.write_queue_size);
    bool was_backed_up = connection->backed_up;
    connection->backed_up = connection->tcp.write_queue_size > BACKED_UP_BYTES;
    if (connection->backed_up == was_backed_up)
        return;
    connection_update_reading(connection);
    if (was_backed_up && connection->hooks->writable)
        connection->hooks->writable(connection);
}

static void on_written(uv_write_t *request, int status)
{
    struct connection *connection = request->handle->data;
    free(request);
    if (status < 0)
        connection_close(connection);
    if (connection->state != CONNECTION_CLOSING)
        count_output(connection);
}

void connection_write(struct connection *connection, const void *data, size_t size)
{
    if (connection->state >= CONNECTION_LINGERING)
        return;
    if (connection->tls)
        tls_write(connection->tls, data, size);
    else
        connection_transmit(connection, data, size);
}

void connection_transmit(struct connection *connection, const void *data, size_t size)
{
    if (connection->state == CONNECTION_CLOSING)
        return;
    connection->ration.burst_bytes = 0;
    uv_stream_t *stream = (uv_stream_t *)&connection->tcp;
    uv_buf_t rest = {(char *)data, size};
    int written = uv_try_write(stream, &rest, 1);
    size_t taken = written > 0 ? (size_t)written : 0;
    if (taken == size)
        return;
    struct pending_write *pending = must_alloc(sizeof *pending + size - taken);
    rest = (uv_buf_t){memcpy(pending->data, rest.base + taken, size - taken), size - taken};
    if (uv_write(&pending->request, stream, &rest, 1, on_written) < 0) {
        free(pending);
        connection_close(connection);
    } else {
        count_output(connection);
        rations_bound_output(connection->worker);
    }
}

void connection_stop_input(struct connection *connection)
{
    if (connection->state == CONNECTION_OPEN)
        connection->state = CONNECTION_DEAF;
    ration_hold_input(connection, 0, false);
    ration_end_gathering(connection);
}

static void on_linger_over(uv_timer_t *timer)
{
    connection_close(timer->data);
}

static void on_shutdown(uv_shutdown_t *request, int status)
{
    struct connection *connection = request->handle->data;
    connection->output_ended = true;
    if (status < 0 || connection->input_ended)
        connection_close(connection);
}

void connection_finish(struct connection *connection)
{
    if (connection->state >= CONNECTION_LINGERING)
        return;
    connection_stop_input(connection);
    connection->state = CONNECTION_LINGERING;
    uv_timer_start(&connection->timer, on_linger_over, LINGER_MS, 0);
    if (connection->tls && connection->input_ended && connection->doubted)
        connection_close(connection); /* its handshake cannot go on */
    else if (connection->tls)
        tls_finish(connection->tls);
    else
        connection_end_output(connection);
}

void connection_end_output(struct connection *connection)
{
    if (connection->state == CONNECTION_LINGERING &&
        uv_shutdown(&connection->shutdown, (uv_stream_t *)&connection->tcp, on_shutdown) < 0)
        connection_close(connection);
}

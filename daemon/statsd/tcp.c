#include "daemon/statsd/tcp.h"

#include "daemon/statsd/parser/stream.h"
#include "daemon/statsd/statsd.h"
#include "proto/frame.h"

_Static_assert(STATSD_SCRATCH_BYTES <= WORKER_SCRATCH_BYTES, "lines are read into the scratch");

struct statsd_connection {
    struct connection connection;
    struct statsd_stream stream;
};

static struct statsd_stream *stream_of(struct connection *connection)
{
    return &((struct statsd_connection *)connection)->stream;
}

static struct statsd *parser_of(struct connection *connection)
{
    return statsd_parser(connection->worker, connection->peer);
}

static void closed(struct connection *connection)
{
    struct error error;
    error_format(&error, REASON(LINE_CUT_SHORT), "the connection broke off in a line");
    statsd_stream_abort(stream_of(connection), parser_of(connection), &error);
    worker_took_unacknowledged(connection->worker, connection->peer);
}

static void ended(struct connection *connection)
{
    statsd_stream_end(stream_of(connection), parser_of(connection));
    worker_took_unacknowledged(connection->worker, connection->peer);
    connection_finish(connection);
}

/* ---- Clients that speak another protocol are told so in that protocol ---- */

static void tell_native(struct connection *connection, const struct error *error)
{
    Welford__Error body = WELFORD__ERROR__INIT;
    body.reason = error->reason;
    body.message = (char *)error->text;
    body.closing = true;
    Welford__Reply reply = WELFORD__REPLY__INIT;
    reply.body_case = WELFORD__REPLY__BODY_ERROR;
    reply.error = &body;
    uint8_t *frame = (uint8_t *)connection->worker->scratch;
    connection_write(connection, frame, frame_pack(&reply.base, frame));
}

static void tell_http(struct connection *connection, const struct error *error)
{
    static const char head[] = "HTTP/1.1 400 Bad Request\r\nConnection: close\r\n"
                               "Content-Type: text/plain\r\n\r\n";
    connection_write(connection, head, strlen(head));
    connection_write(connection, error->text, strlen(error->text));
    connection_write(connection, "\n", 1);
}

static void turn_away(struct connection *connection, enum spoken spoken)
{
    static const char *const names[] = {
        [SPOKEN_NATIVE] = "Welford's native protocol: use the port of --listen",
        [SPOKEN_HTTP] = "HTTP",
        [SPOKEN_TLS] = "TLS",
    };
    struct error error;
    error_format(&error, REASON(WRONG_PROTOCOL), "this port speaks StatsD, not %s", names[spoken]);
    if (spoken == SPOKEN_NATIVE)
        tell_native(connection, &error);
    else if (spoken == SPOKEN_HTTP)
        tell_http(connection, &error);
    connection_refuse(connection, &error);
}

/* ---- Reading ---- */

static uv_buf_t space(struct connection *connection)
{
    uv_buf_t space;
    space.base =
        statsd_stream_space(stream_of(connection), connection->worker->scratch, &space.len);
    return space;
}

static void take_bytes(struct connection *connection, struct text bytes)
{
    struct statsd_stream *stream = stream_of(connection);
    enum spoken spoken = statsd_stream_filled(stream, parser_of(connection),
                                              connection->worker->scratch, bytes.size);
    if (spoken != SPOKEN_STATSD) {
        turn_away(connection, spoken);
        return;
    }
    worker_took_unacknowledged(connection->worker, connection->peer);
    ration_hold_input(connection, stream->unfinished.count ? stream->unfinished.capacity : 0,
                      stream->unfinished.count <= bytes.size);
}

const struct connection_hooks statsd_tcp_hooks = {
    .size = sizeof(struct statsd_connection),
    .has_dated = statsd_has_dated,
    .space = space,
    .bytes = take_bytes,
    .ended = ended,
    .closed = closed,
};

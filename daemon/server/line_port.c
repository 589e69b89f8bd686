#include "daemon/server/line_port.h"

#include "proto/frame.h"

_Static_assert(LINE_SCRATCH_BYTES <= WORKER_SCRATCH_BYTES, "lines are read into the scratch");

static struct line_connection *own_of(struct connection *connection)
{
    return (struct line_connection *)connection;
}

void line_port_open(struct connection *connection, const struct line_port *port)
{
    own_of(connection)->port = port;
}

void line_port_closed(struct connection *connection)
{
    struct line_connection *own = own_of(connection);
    if (!own->port) /* it failed before it was opened */
        return;
    struct error error;
    error_format(&error, REASON(LINE_CUT_SHORT), "the connection broke off in a line");
    line_stream_abort(&own->stream, own->port->hooks, own->port->begin_read(connection), &error);
    worker_took_unacknowledged(connection->worker, connection->peer);
}

void line_port_ended(struct connection *connection)
{
    struct line_connection *own = own_of(connection);
    line_stream_end(&own->stream, own->port->hooks, own->port->begin_read(connection));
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
    error_format(&error, REASON(WRONG_PROTOCOL), "this port speaks %s, not %s",
                 own_of(connection)->port->name, names[spoken]);
    if (spoken == SPOKEN_NATIVE)
        tell_native(connection, &error);
    else if (spoken == SPOKEN_HTTP)
        tell_http(connection, &error);
    connection_refuse(connection, &error);
}

/* ---- Reading ---- */

uv_buf_t line_port_space(struct connection *connection)
{
    uv_buf_t space;
    space.base =
        line_stream_space(&own_of(connection)->stream, connection->worker->scratch, &space.len);
    return space;
}

void line_port_bytes(struct connection *connection, struct text bytes)
{
    const struct line_port *port = own_of(connection)->port;
    struct line_stream *stream = &own_of(connection)->stream;
    enum spoken spoken = line_stream_filled(stream, port->hooks, port->begin_read(connection),
                                            connection->worker->scratch, bytes.size);
    if (spoken != SPOKEN_LINES) {
        turn_away(connection, spoken);
        return;
    }
    worker_took_unacknowledged(connection->worker, connection->peer);
    ration_hold_input(connection, stream->unfinished.count ? stream->unfinished.capacity : 0,
                      stream->unfinished.count <= bytes.size);
}

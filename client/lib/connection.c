#include "client/lib/connection.h"

#include <errno.h>
#include <stdlib.h>

#define READ_MIN_BYTES 4096

void connection_init(struct connection *connection)
{
    *connection = (struct connection){.transport = TRANSPORT_CLOSED};
}

/* Completes the failure whose cause is in the connection's error. */
static enum io fail(struct connection *connection, welford_status failure)
{
    connection->failure = failure;
    connection->server->suspect = true;
    error_prefix(&connection->error, "%s", connection->server->name);
    return IO_FAILED;
}

static enum io check(struct connection *connection, enum io io)
{
    if (io != IO_FAILED)
        return io;
    reason_t reason = connection->error.reason;
    bool permanent = reason == REASON(TLS_FAILED) || reason == REASON(TLS_REQUIRED);
    return fail(connection, permanent ? WELFORD_REFUSED : WELFORD_UNREACHABLE);
}

enum io connection_fail(struct connection *connection, reason_t reason, const char *text)
{
    error_format(&connection->error, reason, "%s", text);
    return fail(connection, WELFORD_UNREACHABLE);
}

enum io connection_fail_for_memory(struct connection *connection)
{
    error_format(&connection->error, REASON(FAILED), "out of memory");
    return fail(connection, WELFORD_NO_MEMORY);
}

enum io connection_time_out(struct connection *connection)
{
    error_format(&connection->error, REASON(TIMED_OUT), "no answer in time");
    return fail(connection, WELFORD_TIMED_OUT);
}

static enum io fail_as_told(struct connection *connection, const Welford__Error *told)
{
    char text[sizeof connection->error.text];
    error_format(&connection->error, told->reason, "%s",
                 text_escape(text_of(told->message), text, sizeof text));
    /* A late hello on a connection that was given up can fence the live one. */
    bool transient = reason_is_transient(told->reason) || told->reason == REASON(FENCED) ||
                     (told->reason == REASON(TIMED_OUT) && told->closing);
    return fail(connection, transient ? WELFORD_UNREACHABLE : WELFORD_REFUSED);
}

/* Moves the unconsumed bytes to the front, and grows the buffer until `size` more fit after
 * them. */
static bool bytes_reserve(struct bytes *bytes, size_t size)
{
    if (bytes->begin > 0) {
        memmove(bytes->data, bytes->data + bytes->begin, bytes->end - bytes->begin);
        bytes->end -= bytes->begin;
        bytes->begin = 0;
    }
    if (bytes->data && bytes->end + size <= bytes->capacity)
        return true;
    size_t capacity = 2 * bytes->end + size;
    uint8_t *data = realloc(bytes->data, capacity);
    if (!data)
        return false;
    bytes->data = data;
    bytes->capacity = capacity;
    return true;
}

uint8_t *connection_append(struct connection *connection, size_t size)
{
    struct bytes *out = &connection->out;
    if (!bytes_reserve(out, size)) {
        connection_fail_for_memory(connection);
        return NULL;
    }
    out->end += size;
    return out->data + out->end - size;
}

enum io connection_queue(struct connection *connection, const Welford__Request *request)
{
    uint8_t *frame = connection_append(connection, frame_size(&request->base));
    if (!frame)
        return IO_FAILED;
    frame_pack(&request->base, frame);
    return IO_DONE;
}

enum io connection_send_frame(struct connection *connection, const uint8_t *frame, size_t size,
                              size_t *done)
{
    size_t before = *done;
    enum io io = transport_send(&connection->transport, frame, size, done, &connection->error);
    connection->sent_bytes += *done - before;
    return check(connection, io);
}

enum io connection_send(struct connection *connection)
{
    struct bytes *out = &connection->out;
    return connection_send_frame(connection, out->data, out->end, &out->begin);
}

/* Reads until `size` bytes are held. */
static enum io fill(struct connection *connection, size_t size)
{
    struct bytes *in = &connection->in;
    enum io io = IO_DONE;
    while (io == IO_DONE && in->end - in->begin < size) {
        size_t missing = size - (in->end - in->begin);
        if (!bytes_reserve(in, missing > READ_MIN_BYTES ? missing : READ_MIN_BYTES))
            return connection_fail_for_memory(connection);
        io = transport_receive(&connection->transport, in->data, in->capacity, &in->end,
                               &connection->error);
    }
    return check(connection, io);
}

enum io connection_receive(struct connection *connection, Welford__Reply **reply)
{
    static const char foreign[] = "the reply is not in Welford's native protocol";
    struct bytes *in = &connection->in;
    enum io io = fill(connection, FRAME_HEADER_BYTES);
    if (io != IO_DONE)
        return io;
    size_t length = frame_length(in->data + in->begin);
    if (length > FRAME_MAX_BYTES)
        return connection_fail(connection, REASON(WRONG_PROTOCOL), foreign);
    io = fill(connection, FRAME_HEADER_BYTES + length);
    if (io != IO_DONE)
        return io;

    errno = 0;
    *reply = welford__reply__unpack(NULL, length, in->data + in->begin + FRAME_HEADER_BYTES);
    in->begin += FRAME_HEADER_BYTES + length;
    if (!*reply)
        return errno == ENOMEM ? connection_fail_for_memory(connection)
                               : connection_fail(connection, REASON(MALFORMED_FRAME), foreign);
    if ((*reply)->body_case != WELFORD__REPLY__BODY_ERROR)
        return IO_DONE;
    fail_as_told(connection, (*reply)->error);
    welford__reply__free_unpacked(*reply, NULL);
    return IO_FAILED;
}

enum io connection_start(struct connection *connection, struct server *server, const char *cluster,
                         Welford__Hello *hello)
{
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_HELLO;
    request.hello = hello;
    hello->version = PROTOCOL_VERSION;
    hello->cluster = text_to_bytes(text_of(cluster));
    hello->token = text_to_bytes(text_of(server->credentials->token));
    connection->server = server;
    connection->state = CONNECTION_DIALLING;
    return connection_queue(connection, &request);
}

enum io connection_greet(struct connection *connection, Welford__Reply **reply)
{
    if (connection->state == CONNECTION_DIALLING) {
        enum io io = transport_dial(&connection->transport, connection->server, &connection->error);
        if (io != IO_DONE)
            return check(connection, io);
        connection->state = CONNECTION_GREETING;
    }
    enum io io = connection_send(connection);
    if (io == IO_DONE)
        io = connection_receive(connection, reply);
    if (io != IO_DONE)
        return io;
    if ((*reply)->body_case != WELFORD__REPLY__BODY_WELCOME) {
        welford__reply__free_unpacked(*reply, NULL);
        return connection_fail(connection, REASON(WRONG_PROTOCOL),
                               "the first reply is not a Welcome");
    }
    connection->state = CONNECTION_OPEN;
    return IO_DONE;
}

void connection_watch(const struct connection *connection, bool writing, struct pollfd *watch,
                      int64_t *deadline_ms)
{
    transport_watch(&connection->transport, writing || connection->out.begin < connection->out.end,
                    watch, deadline_ms);
}

void connection_close(struct connection *connection)
{
    transport_close(&connection->transport);
    free(connection->in.data);
    free(connection->out.data);
    connection->in = connection->out = (struct bytes){0};
    connection->state = CONNECTION_CLOSED;
}

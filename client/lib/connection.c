#include "client/lib/connection.h"

#include <errno.h>
#include <stdlib.h>

#include "client/lib/clock.h"

#define READ_MIN_BYTES 4096
#define MAX_REFUSALS 4
#define CREDENTIALS_POLL_MS 1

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

bool connection_lost_its_token(const struct connection *connection)
{
    reason_t reason = connection->error.reason;
    return connection->state == CONNECTION_OPEN &&
           (reason == REASON(UNAUTHENTICATED) ||
            (reason == REASON(FORBIDDEN) && connection->greeting.hello.push));
}

static enum io fail_as_told(struct connection *connection, const Welford__Error *told)
{
    char text[sizeof connection->error.text];
    error_format(&connection->error, told->reason, "%s",
                 text_escape(text_of(told->message), text, sizeof text));
    /* A late hello on a connection that was given up can fence the live one. */
    bool transient = reason_is_transient(told->reason) || told->reason == REASON(FENCED) ||
                     (told->reason == REASON(TIMED_OUT) && told->closing) ||
                     connection_lost_its_token(connection);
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

static void await_credentials(struct connection *connection)
{
    credentials_refresh(connection->server->credentials, connection->greeting.refusals > 0);
    connection->greeting.awaits_credentials = true;
    connection->state = CONNECTION_DIALLING;
}

void connection_start(struct connection *connection, struct server *server, const char *cluster,
                      const Welford__Hello *hello)
{
    connection->server = server;
    connection->greeting = (struct greeting){.hello = *hello, .cluster = cluster};
    await_credentials(connection);
}

/* Returns false if all that the handle has was refused. The last refusal then stands. */
static bool choose_credentials(struct connection *connection)
{
    const struct credentials *credentials = connection->server->credentials;
    struct greeting *greeting = &connection->greeting;
    bool is_new = greeting->refusals == 0 || greeting->version != credentials->version;
    bool falls_back = !is_new && !greeting->sends_proven_token &&
                      connection->error.reason == REASON(UNAUTHENTICATED) &&
                      strcmp(credentials->token, credentials->proven_token) != 0;
    greeting->version = credentials->version;
    greeting->sends_proven_token = falls_back;
    if (is_new || falls_back)
        return true;
    struct error refusal = connection->error;
    if (refusal.reason == REASON(UNAUTHENTICATED) && credentials->token_fault.text[0])
        error_format(&connection->error, refusal.reason, "%s, and no newer one could be read: %s",
                     refusal.text, credentials->token_fault.text);
    return false;
}

static enum io queue_hello(struct connection *connection)
{
    struct credentials *credentials = connection->server->credentials;
    struct greeting *greeting = &connection->greeting;
    if (credentials_are_pending(credentials))
        return IO_AGAIN;
    greeting->awaits_credentials = false;
    if (!choose_credentials(connection))
        return IO_FAILED;
    Welford__Hello hello = greeting->hello;
    hello.version = PROTOCOL_VERSION;
    hello.cluster = text_to_bytes(text_of(greeting->cluster));
    hello.token = text_to_bytes(
        text_of(greeting->sends_proven_token ? credentials->proven_token : credentials->token));
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_HELLO;
    request.hello = &hello;
    return connection_queue(connection, &request);
}

static enum io await_welcome(struct connection *connection, Welford__Reply **reply)
{
    if (connection->greeting.awaits_credentials) {
        enum io io = queue_hello(connection);
        if (io != IO_DONE)
            return io;
    }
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

static bool may_try_other_credentials(const struct connection *connection)
{
    const struct credentials *credentials = connection->server->credentials;
    reason_t reason = connection->error.reason;
    if (connection->state != CONNECTION_GREETING || connection->greeting.refusals == MAX_REFUSALS)
        return false;
    if (reason == REASON(TLS_FAILED))
        return credentials->ca_path;
    return credentials->token_path &&
           (reason == REASON(UNAUTHENTICATED) || reason == REASON(FORBIDDEN));
}

enum io connection_greet(struct connection *connection, Welford__Reply **reply)
{
    struct credentials *credentials = connection->server->credentials;
    struct greeting *greeting = &connection->greeting;
    enum io io = await_welcome(connection, reply);
    if (io == IO_DONE && !greeting->sends_proven_token && greeting->version == credentials->version)
        memcpy(credentials->proven_token, credentials->token, sizeof credentials->token);
    if (io != IO_FAILED || !may_try_other_credentials(connection))
        return io;
    connection_close(connection);
    greeting->refusals++;
    await_credentials(connection);
    return IO_AGAIN;
}

void connection_watch(const struct connection *connection, bool writing, struct pollfd *watch,
                      int64_t *deadline_ms)
{
    if (connection->state == CONNECTION_DIALLING && connection->greeting.awaits_credentials)
        *deadline_ms = earlier(*deadline_ms, clock_now_ms() + CREDENTIALS_POLL_MS);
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

#include "daemon/native/native.h"

#include "daemon/base/system.h"
#include "daemon/native/parser/framer.h"
#include "daemon/native/parser/request.h"
#include "daemon/native/parser/session.h"
#include "daemon/server/question.h"
#include "proto/frame.h"

/* Long, since a libwelford handle moves its handshake on only when its program calls it. */
#define HANDSHAKE_MS 600000
#define HELLO_MAX_BYTES (16u << 10) /* held for a client that is not admitted yet */

_Static_assert(FRAMER_SCRATCH_BYTES <= WORKER_SCRATCH_BYTES, "frames are read into the scratch");

struct native {
    struct connection connection;
    struct framer framer;
    bool greeted, welcomed;
    struct grant grant;
    struct session *session; /* NULL unless it pushes */
    struct task check_ready;
    uint64_t acknowledged; /* the last batch */
    struct question *question;
    struct task answer;
    struct error *farewell; /* sent after the last Ack */
};

static struct service *service_of(const struct native *native)
{
    return native->connection.worker->service;
}

static void send_reply(struct native *native, const Welford__Reply *reply)
{
    struct arena *arena = &native->connection.worker->reply_arena;
    uint8_t *frame = arena_alloc(arena, frame_size(&reply->base));
    connection_write(&native->connection, frame, frame_pack(&reply->base, frame));
    arena_reset(arena);
}

#define REPLY(kind, member, message)                                                               \
    (&(Welford__Reply){PROTOBUF_C_MESSAGE_INIT(&welford__reply__descriptor),                       \
                       WELFORD__REPLY__BODY_##kind, .member = (message)})

/* ---- Ending ---- */

static void drop_question(struct native *native)
{
    task_cancel(&native->answer);
    question_close(native->question);
    native->question = NULL;
}

static void send_farewell(struct native *native, const struct error *error)
{
    if (error->reason == REASON(WRONG_PROTOCOL)) {
        connection_write(&native->connection, error->text, strlen(error->text));
        connection_write(&native->connection, "\n", 1);
        return;
    }
    Welford__Error reply = WELFORD__ERROR__INIT;
    reply.reason = error->reason;
    reply.message = (char *)error->text;
    reply.closing = true;
    send_reply(native, REPLY(ERROR, error, &reply));
}

/* A closing error promises that every batch counted was acknowledged before it. */
static void finish_if_acknowledged(struct native *native)
{
    const struct error *farewell = native->farewell;
    bool promises =
        !farewell || (farewell->reason != REASON(FENCED) && farewell->reason != REASON(OVERLOADED));
    if (native->connection.state != CONNECTION_DEAF ||
        (promises && native->session && native->session->marks > 0))
        return;
    if (farewell)
        send_farewell(native, farewell);
    connection_finish(&native->connection);
}

static void end(struct connection *connection)
{
    struct native *native = (struct native *)connection;
    connection_stop_input(connection);
    drop_question(native);
    framer_free(&native->framer);
    if (native->session && native->session->marks > 0)
        worker_flush(connection->worker);
    finish_if_acknowledged(native);
}

static void refuse(struct connection *connection, const struct error *error)
{
    if (connection->state != CONNECTION_OPEN)
        return;
    if (error->reason != REASON(DRAINING))
        refusals_add(&connection->worker->service->refusals, error, connection->peer);
    ((struct native *)connection)->farewell = must_copy(error, sizeof *error);
    end(connection);
}

static void ended(struct connection *connection)
{
    size_t rest = ((struct native *)connection)->framer.unfinished.count;
    if (rest == 0) {
        end(connection);
        return;
    }
    struct error error;
    error_format(&error, REASON(MALFORMED_FRAME), "the connection ended %zu bytes into a frame",
                 rest);
    refuse(connection, &error);
}

static void closed(struct connection *connection)
{
    struct native *native = (struct native *)connection;
    struct worker *worker = connection->worker;
    drop_question(native);
    task_cancel(&native->check_ready);
    framer_free(&native->framer);
    free(native->farewell);
    if (!native->session)
        return;
    if (native->session->marks > 0)
        worker_flush(worker); /* a resume waits for it */
    pthread_mutex_lock(&worker->service->streams_lock);
    session_close(native->session, &worker->service->streams, &worker->intake,
                  worker_now_ms(worker));
    pthread_mutex_unlock(&worker->service->streams_lock);
}

/* ---- Asking ---- */

static void answer(struct task *task)
{
    struct native *native = OWNER_OF(task, struct native, answer);
    struct connection *connection = &native->connection;
    if (!native->question || !native->welcomed ||
        (connection->backed_up && !question_has_failed(native->question)))
        return;
    const Welford__Reply *reply = question_next(native->question, &connection->worker->reply_arena);
    if (!reply) {
        arena_reset(&connection->worker->reply_arena);
        return;
    }
    if (reply->body_case == WELFORD__REPLY__BODY_ERROR)
        refusals_add(&service_of(native)->refusals, question_error(native->question),
                     connection->peer);
    send_reply(native, reply);
    if (question_is_answered(native->question))
        drop_question(native);
}

static void writable(struct connection *connection)
{
    struct native *native = (struct native *)connection;
    if (native->question)
        worker_schedule(connection->worker, &native->answer, SOON);
}

static bool ask(struct native *native, const Welford__Request *request, struct error *error)
{
    if (native->question)
        return error_set(error, REASON(BAD_REQUEST), "a question while another is still open");
    bool reads = request->body_case == WELFORD__REQUEST__BODY_QUERY ||
                 request->body_case == WELFORD__REQUEST__BODY_STATUS;
    if (!roles_allow(native->grant.roles, reads ? ROLE_READ : ROLE_ADMIN, error))
        return false;
    native->answer.run = answer;
    native->question = question_open(native->connection.worker, request, &native->answer);
    answer(&native->answer);
    return true;
}

/* ---- Opening ---- */

static void opened(struct connection *connection)
{
    const struct config *config = connection->worker->service->config;
    if (config->tls_cert)
        connection_secure(connection);
    if (config->tls_cert || config->tokens_file)
        connection_doubt(connection, HANDSHAKE_MS);
}

static void welcome(struct native *native)
{
    const struct service *service = service_of(native);
    Welford__Welcome reply = WELFORD__WELCOME__INIT;
    reply.version = PROTOCOL_VERSION;
    reply.cluster = (char *)service->seat->cluster;
    reply.node = (char *)service->seat->node;
    reply.store_id = service->store_id;
    reply.durable = service->durable;
    if (native->session) {
        reply.stream_id = native->session->stream->id;
        reply.resumed = native->session->resumed;
        reply.last_batch = native->acknowledged = native->session->batch;
        reply.refused = native->session->refused;
    }
    send_reply(native, REPLY(WELCOME, welcome, &reply));
    native->welcomed = true;
    writable(&native->connection);
}

static void welcome_if_ready(struct task *task)
{
    struct native *native = OWNER_OF(task, struct native, check_ready);
    struct service *service = service_of(native);
    pthread_mutex_lock(&service->streams_lock);
    bool ready = session_check_ready(native->session);
    pthread_mutex_unlock(&service->streams_lock);
    task_cancel(task);
    if (ready)
        welcome(native);
    else if (native->session->resumed) /* its old connection may be another worker's */
        worker_schedule(native->connection.worker, task, SHORTLY);
}

static void open_stream(struct native *native, const Welford__Hello *hello)
{
    struct worker *worker = native->connection.worker;
    struct service *service = worker->service;
    uint64_t resume_id = hello->store_id == service->store_id ? hello->stream_id : 0;
    uint64_t new_id = random_id();
    pthread_mutex_lock(&service->streams_lock);
    native->session = session_open(&service->streams, &worker->intake, native, resume_id, new_id);
    pthread_mutex_unlock(&service->streams_lock);
    worker_flush(worker);
    native->check_ready.run = welcome_if_ready;
    welcome_if_ready(&native->check_ready);
}

static bool greet(struct native *native, const Welford__Hello *hello, struct error *error)
{
    const char *cluster = service_of(native)->seat->cluster;
    struct text wanted = text_of_bytes(hello->cluster);
    if (native->greeted)
        return error_set(error, REASON(BAD_REQUEST), "a second Hello");
    if (hello->version != PROTOCOL_VERSION)
        return error_set(error, REASON(UNKNOWN_VERSION),
                         "protocol version %u; this node speaks version %d", hello->version,
                         PROTOCOL_VERSION);
    if (!tokens_identify(&service_of(native)->config->tokens, text_of_bytes(hello->token),
                         &native->grant, error) ||
        (hello->push && !roles_allow(native->grant.roles, ROLE_PUSH, error)))
        return false;
    if (wanted.size > 0 && !text_equal(wanted, text_of(cluster)))
        return error_set(error, REASON(WRONG_CLUSTER),
                         "this node is in the cluster \"%s\", not \"%s\"", cluster,
                         TEXT_EXCERPT(wanted));
    native->greeted = true;
    connection_admit(&native->connection);
    if (hello->push)
        open_stream(native, hello);
    else
        welcome(native);
    return true;
}

/* ---- Pushing ---- */

static void committed(struct connection *connection, const struct stream_mark *mark)
{
    struct native *native = (struct native *)connection;
    if (!native->welcomed) {
        welcome_if_ready(&native->check_ready);
    } else if (mark->batch > native->acknowledged) {
        Welford__Ack ack = WELFORD__ACK__INIT;
        ack.batch = native->acknowledged = mark->batch;
        ack.refused = mark->refused;
        ack.n_refusals =
            tally_encode(mark->refusals, &connection->worker->reply_arena, &ack.refusals);
        send_reply(native, REPLY(ACK, ack, &ack));
    }
    finish_if_acknowledged(native);
}

static bool say_goodbye(struct native *native, struct error *error)
{
    struct service *service = service_of(native);
    pthread_mutex_lock(&service->streams_lock);
    bool said = session_goodbye(native->session, &native->connection.worker->intake, error);
    pthread_mutex_unlock(&service->streams_lock);
    if (said)
        end(&native->connection);
    return said;
}

static bool push(struct native *native, const Welford__Request *request, struct error *error)
{
    struct worker *worker = native->connection.worker;
    if (!native->session)
        return error_set(error, REASON(BAD_REQUEST), "this needs a stream: set push in the Hello");
    if (request->body_case == WELFORD__REQUEST__BODY_DEFINE)
        return session_define(native->session, &worker->intake, request->define, error);
    if (!native->welcomed)
        return error_set(error, REASON(BAD_REQUEST), "wait for the Welcome before pushing");
    if (request->body_case == WELFORD__REQUEST__BODY_GOODBYE)
        return say_goodbye(native, error);
    if (request->body_case == WELFORD__REQUEST__BODY_FLUSH) {
        if (native->session->marks > 0)
            worker_flush(worker);
        return true;
    }
    worker_set_time(worker);
    if (!session_batch(native->session, &worker->intake, request->batch, error))
        return false;
    worker_took_samples(worker, native->connection.peer);
    return true;
}

/* ---- Frames ---- */

static bool serve(struct native *native, struct text frame, struct error *error)
{
    const Welford__Request *request =
        request_unpack(&native->connection.worker->request_arena, frame);
    if (!request)
        return error_set(error, REASON(MALFORMED_FRAME),
                         "a frame of %zu bytes that does not hold a Request", frame.size);
    if (request->body_case == WELFORD__REQUEST__BODY_HELLO)
        return greet(native, request->hello, error);
    if (!native->greeted)
        return error_set(error, REASON(BAD_REQUEST), "the first request must be a Hello");
    switch (request->body_case) {
    case WELFORD__REQUEST__BODY_DEFINE:
    case WELFORD__REQUEST__BODY_BATCH:
    case WELFORD__REQUEST__BODY_FLUSH:
    case WELFORD__REQUEST__BODY_GOODBYE:
        return push(native, request, error);
    default:
        return ask(native, request, error);
    }
}

static uv_buf_t space(struct connection *connection)
{
    uv_buf_t space;
    space.base = framer_space(&((struct native *)connection)->framer, connection->worker->scratch,
                              &space.len);
    return space;
}

static void received(struct connection *connection, size_t size)
{
    struct native *native = (struct native *)connection;
    native->framer.is_frugal = rations_are_short(&connection->worker->rations);
    framer_filled(&native->framer, size);
    for (bool progressed = false; connection->state == CONNECTION_OPEN; progressed = true) {
        struct text frame;
        struct error error;
        bool served = framer_next(&native->framer, &frame, &error) &&
                      (!frame.data || serve(native, frame, &error));
        arena_reset(&connection->worker->request_arena);
        if (served && connection->doubted && native->framer.unfinished.count > HELLO_MAX_BYTES)
            served = error_set(&error, REASON(BAD_REQUEST),
                               "the first request must be a Hello, of at most 16 KiB");
        if (!served) {
            refuse(connection, &error);
        } else if (!frame.data) {
            ration_hold_input(connection, native->framer.unfinished.capacity, progressed);
            return;
        }
    }
}

const struct protocol native_protocol = {
    .size = sizeof(struct native),
    .opened = opened,
    .space = space,
    .received = received,
    .ended = ended,
    .refuse = refuse,
    .closed = closed,
    .writable = writable,
    .committed = committed,
};

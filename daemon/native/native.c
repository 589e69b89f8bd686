/* The node's side of the native protocol, which docs/protocol.md describes. */
#include "daemon/config/values.h"
#include "daemon/native/parser/framer.h"
#include "daemon/native/parser/request.h"
#include "daemon/native/parser/session.h"
#include "daemon/server/protocol.h"
#include "daemon/server/question.h"
#include "proto/frame.h"

/* The deadline is long, since a libwelford handle moves its handshake on only when its program
 * calls it. */
#define HANDSHAKE_MS 600000
#define HELLO_MAX_BYTES (16u << 10) /* the most that is held for a client before its admission */

_Static_assert(FRAMER_SCRATCH_BYTES <= WORKER_SCRATCH_BYTES, "frames are read into the scratch");

extern const struct protocol native_protocol;

/* A stream can be resumed on another worker, so the workers share the table of streams. */
struct native_node {
    pthread_mutex_t lock;
    struct streams streams;
};

struct native {
    struct connection connection;
    struct framer framer;
    bool greeted, welcomed;
    struct grant grant;
    struct session *session; /* NULL unless it pushes */
    struct task check_ready;
    uint64_t acknowledged; /* the last batch that the client has an Ack for */
    struct question *question;
    enum role question_needs;
    bool is_command; /* the question changes the cluster, and cannot be taken back */
    struct task answer;
    struct error *farewell; /* why the connection ends; sent after the last Ack */
};

static struct service *service_of(const struct native *native)
{
    return native->connection.worker->service;
}

static struct streams *lock_streams(const struct service *service)
{
    struct native_node *node = protocol_node(&native_protocol, service);
    pthread_mutex_lock(&node->lock);
    return &node->streams;
}

static void unlock_streams(struct streams *streams)
{
    pthread_mutex_unlock(&OWNER_OF(streams, struct native_node, streams)->lock);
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

/* A frame starts with a zero byte, and a client that sends one can read an Error. */
static void refuse_plain(struct connection *connection, struct text bytes)
{
    static const struct error native = {REASON(TLS_REQUIRED),
                                        "this port needs TLS, and got plain text: use --tls or "
                                        "--tls-ca, or set WELFORD_TLS or WELFORD_TLS_CA"};
    static const struct error other = {REASON(WRONG_PROTOCOL),
                                       "this port speaks Welford's native protocol over TLS, not "
                                       "plain text such as HTTP or StatsD"};
    refuse(connection, bytes.data[0] == 0 ? &native : &other);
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
        worker_flush(worker); /* a client that resumes the stream waits for that commit */
    struct streams *streams = lock_streams(worker->service);
    session_close(native->session, streams, &worker->intake, worker_now_ms(worker));
    unlock_streams(streams);
}

/* Ends the connection if its token no longer allows what it does. A command that is on its way gets
 * its result first, or the client would take it for refused. */
static void check_grant(struct native *native)
{
    struct connection *connection = &native->connection;
    struct error error;
    bool is_allowed =
        tokens_renew(&connection->worker->in_force.tokens, &native->grant, &error) &&
        (!native->session || roles_allow(native->grant.roles, ROLE_PUSH, &error)) &&
        (!native->question || roles_allow(native->grant.roles, native->question_needs, &error));
    if (!is_allowed && !(native->question && native->is_command && !native->session))
        refuse(connection, &error);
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
    if (!question_is_answered(native->question))
        return;
    drop_question(native);
    if (native->is_command)
        check_grant(native);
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
    native->question_needs = reads ? ROLE_READ : ROLE_ADMIN;
    if (!roles_allow(native->grant.roles, native->question_needs, error))
        return false;
    native->is_command = request->body_case == WELFORD__REQUEST__BODY_REMOVE ||
                         request->body_case == WELFORD__REQUEST__BODY_FORGET;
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
    struct streams *streams = lock_streams(service_of(native));
    bool ready = session_check_ready(native->session);
    unlock_streams(streams);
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
    struct streams *streams = lock_streams(service);
    native->session = session_open(streams, &worker->intake, native, resume_id, new_id);
    unlock_streams(streams);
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
    if (!tokens_identify(&native->connection.worker->in_force.tokens, text_of_bytes(hello->token),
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

static void acknowledge(struct native *native, const struct stream_mark *mark)
{
    if (!native->welcomed) {
        welcome_if_ready(&native->check_ready);
    } else if (mark->batch > native->acknowledged) {
        Welford__Ack ack = WELFORD__ACK__INIT;
        ack.batch = native->acknowledged = mark->batch;
        ack.refused = mark->refused;
        ack.n_refusals =
            tally_encode(mark->refusals, &native->connection.worker->reply_arena, &ack.refusals);
        send_reply(native, REPLY(ACK, ack, &ack));
    }
    finish_if_acknowledged(native);
}

static void committed(struct worker *worker, const struct seal *seal)
{
    for (size_t i = 0; i < seal->marks.count; i++) {
        struct streams *streams = lock_streams(worker->service);
        struct native *owner =
            session_committed(&seal->marks.at[i], streams, worker_now_ms(worker));
        unlock_streams(streams);
        if (owner)
            acknowledge(owner, &seal->marks.at[i]);
    }
}

static bool say_goodbye(struct native *native, struct error *error)
{
    struct streams *streams = lock_streams(service_of(native));
    bool said = session_goodbye(native->session, &native->connection.worker->intake, error);
    unlock_streams(streams);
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

static void take_bytes(struct connection *connection, struct text bytes)
{
    struct native *native = (struct native *)connection;
    native->framer.is_frugal = rations_are_short(&connection->worker->rations);
    framer_filled(&native->framer, bytes.size);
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

/* ---- The node ---- */

static void restore_stream(void *streams, const struct stream_mark *mark)
{
    streams_restore(streams, mark, clock_monotonic_us() / 1000);
}

static bool open_node(struct service *service, struct error *error)
{
    struct native_node *node = protocol_node(&native_protocol, service);
    pthread_mutex_init(&node->lock, NULL);
    streams_init(&node->streams);
    return store_read_streams(service->store, restore_stream, &node->streams, error);
}

static void close_node(struct service *service)
{
    streams_free(&((struct native_node *)protocol_node(&native_protocol, service))->streams);
}

/* The first worker forgets abandoned streams for them all. */
static void expire_streams(struct worker *worker)
{
    if (worker->number > 0 || worker->draining)
        return;
    size_t marks = worker->intake.marks.count;
    struct streams *streams = lock_streams(worker->service);
    session_expire_streams(streams, &worker->intake, worker_now_ms(worker));
    unlock_streams(streams);
    if (worker->intake.marks.count > marks)
        worker_flush(worker);
}

static void check_grants(struct worker *worker)
{
    struct connection *connection;
    TAILQ_FOREACH (connection, &worker->connections, link)
        if (connection->hooks == native_protocol.connection &&
            ((struct native *)connection)->greeted)
            check_grant((struct native *)connection);
}

static const struct config_option options[] = {
    {"listen", "HOST:PORT", "serve the native protocol here", &value_port,
     .by_default = DEFAULT_SERVER},
    {0},
};

static const struct connection_hooks hooks = {
    .size = sizeof(struct native),
    .clients_resend = true,
    .opened = opened,
    .space = space,
    .bytes = take_bytes,
    .ended = ended,
    .refuse = refuse,
    .refuse_plain = refuse_plain,
    .writable = writable,
    .closed = closed,
};

const struct protocol native_protocol = {
    .options = {"the native protocol", options, sizeof(struct port), .is_securable = true},
    .node_size = sizeof(struct native_node),
    .connection = &hooks,
    .open = open_node,
    .close = close_node,
    .tick = expire_streams,
    .committed = committed,
    .reloaded = check_grants,
};

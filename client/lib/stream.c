#include "client/lib/stream.h"

#include "client/lib/clock.h"
#include "client/lib/outflow.h"

/* A connection that ends sooner, with nothing acknowledged, does not end an outage. */
#define STABLE_AFTER_MS 5000
/* A node that is recovering accepts and says nothing, so the wait for a Welcome lasts as long as
 * the retry time does, within these limits. */
#define WELCOME_MIN_MS 3000
#define WELCOME_MAX_MS 30000
/* A step reads at most this many replies, so that no server can keep a push from returning. */
#define STEP_MAX_REPLIES 1024

/* Drops the batches up to `number`, and returns how many samples they held. Unless `all_counted`,
 * the reports of invalid values among them are in doubt. */
static uint64_t settle_up_to(struct stream *stream, uint64_t number, bool all_counted)
{
    struct window *window = stream->context->window;
    uint64_t samples = 0, invalid = window->invalid;
    for (; stream->acknowledged < number; stream->acknowledged++)
        samples += window_settle(window, queue_take_first(&stream->batches));
    stream->samples_in_flight -= samples;
    if (!all_counted)
        stream->context->tally->invalid_in_doubt += invalid - window->invalid;
    if (stream->acknowledged == stream->written) {
        stream->last_written = NULL;
        stream->unflushed_bytes = 0;
    }
    return samples;
}

static void leave_in_doubt(struct stream *stream)
{
    stream->context->tally->in_doubt += settle_up_to(stream, stream->written, false);
}

/* Returns the batches that are not in flight to the window. */
static void give_back(struct stream *stream)
{
    queue_give_back(&stream->batches, stream->last_written, &stream->context->window->unsent);
    stream->sent_bytes = 0;
}

/* Starts again from the stream's first batch, which will be sent as `number` + 1. The caller knows
 * that none of its batches has been counted. */
static void rewind_to(struct stream *stream, uint64_t number)
{
    stream->acknowledged = stream->written = number;
    stream->last_written = NULL;
    stream->samples_in_flight = 0;
    stream->unflushed_bytes = 0;
}

static enum io take_ack(struct stream *stream, const Welford__Ack *ack)
{
    if (ack->batch > stream->written)
        return connection_fail(&stream->connection, REASON(WRONG_PROTOCOL),
                               "the node acknowledged a batch that it was never sent");
    if (ack->batch <= stream->acknowledged)
        return IO_DONE;
    uint64_t refused = ack->refused > stream->refused ? ack->refused - stream->refused : 0;
    /* An Ack does not say whether a sample or a report was refused, so neither is trusted. */
    uint64_t samples = settle_up_to(stream, ack->batch, refused == 0);
    tally_settled(stream->context->tally, samples, refused < samples ? refused : samples,
                  ack->refusals, ack->n_refusals);
    stream->refused = ack->refused;
    stream->progress_ms = stream->stranded_since_ms = clock_now_ms();
    retry_end_outage(&stream->retry);
    return IO_DONE;
}

static enum io take_welcome(struct stream *stream, const Welford__Welcome *welcome)
{
    if (welcome->resumed) {
        if (!stream->opened || welcome->store_id != stream->store_id ||
            welcome->stream_id != stream->stream_id)
            return connection_fail(&stream->connection, REASON(WRONG_PROTOCOL),
                                   "the node resumed another stream");
        Welford__Ack ack = WELFORD__ACK__INIT;
        ack.batch = welcome->last_batch;
        ack.refused = welcome->refused;
        if (take_ack(stream, &ack) == IO_FAILED)
            return IO_FAILED;
    } else {
        leave_in_doubt(stream);
    }
    rewind_to(stream, welcome->resumed ? welcome->last_batch : 0);
    stream->refused = welcome->resumed ? welcome->refused : 0;
    stream->store_id = welcome->store_id;
    stream->stream_id = welcome->stream_id;
    stream->durable = welcome->durable;
    stream->context->tally->reconnects += stream->context->has_connected;
    stream->context->has_connected = stream->opened = true;
    stream->retry.exhausted = false;
    stream->state_since_ms = stream->progress_ms = clock_now_ms();
    stream->defined = 0;
    if (stream->leads)
        registry_undefine_all(stream->context->registry);
    /* A server that welcomes and never acknowledges must not hold batches for ever. */
    if (stream->on_last_try)
        give_back(stream);
    stream->on_last_try = false;
    return IO_DONE;
}

static void dial(struct stream *stream)
{
    if (stream->context->may_block)
        server_refresh(stream->server);
    retry_attempt(&stream->retry, clock_now_ms());
    Welford__Hello hello = WELFORD__HELLO__INIT;
    hello.push = true;
    hello.store_id = stream->store_id;
    hello.stream_id = stream->stream_id;
    connection_start(&stream->connection, stream->server, stream->context->servers->cluster,
                     &hello);
}

static int64_t welcome_deadline_ms(const struct stream *stream)
{
    int64_t soonest_ms = stream->state_since_ms + WELCOME_MIN_MS;
    int64_t latest_ms =
        earlier(stream->state_since_ms + WELCOME_MAX_MS, retry_deadline_ms(&stream->retry));
    return !stream->on_last_try && latest_ms > soonest_ms ? latest_ms : soonest_ms;
}

static enum io greet(struct stream *stream)
{
    struct connection *connection = &stream->connection;
    if (connection->state == CONNECTION_DIALLING)
        stream->state_since_ms = clock_now_ms();
    Welford__Reply *reply;
    bool was_securing = transport_is_securing(&connection->transport);
    enum io io = connection_greet(connection, &reply);
    if (was_securing && !transport_is_securing(&connection->transport))
        stream->state_since_ms = clock_now_ms(); /* the Hello went only now */
    if (io == IO_AGAIN && connection->state == CONNECTION_GREETING &&
        clock_now_ms() >= welcome_deadline_ms(stream))
        return connection_fail(
            connection, REASON(TIMED_OUT),
            "connected, and got no reply: it may be recovering, or its disk full");
    if (io != IO_DONE)
        return io;
    io = take_welcome(stream, reply->welcome);
    welford__reply__free_unpacked(reply, NULL);
    if (io == IO_FAILED)
        connection->state = CONNECTION_GREETING;
    return io;
}

/* Replies of other kinds are from a later version, and are skipped. */
static enum io read_acks(struct stream *stream)
{
    for (int i = 0; i < STEP_MAX_REPLIES; i++) {
        Welford__Reply *reply;
        enum io io = connection_receive(&stream->connection, &reply);
        if (io != IO_DONE)
            return io;
        if (reply->body_case == WELFORD__REPLY__BODY_ACK)
            io = take_ack(stream, reply->ack);
        welford__reply__free_unpacked(reply, NULL);
        if (io == IO_FAILED)
            return io;
    }
    return IO_AGAIN;
}

/* Reads first: a batch written to a connection that has ended would be in flight for nothing. */
static enum io exchange(struct stream *stream)
{
    if (read_acks(stream) == IO_FAILED)
        return IO_FAILED;
    bool was_owed_an_ack = stream->last_written != NULL;
    uint64_t sent_bytes = stream->connection.sent_bytes;
    enum io io = outflow_write(stream);
    if (!was_owed_an_ack && stream->connection.sent_bytes > sent_bytes)
        stream->progress_ms = clock_now_ms();
    if (io != IO_FAILED)
        return IO_AGAIN;
    read_acks(stream); /* the node may have sent an Ack or an Error before it closed */
    return IO_FAILED;
}

static void disconnect(struct stream *stream)
{
    connection_close(&stream->connection);
    give_back(stream);
}

/* Makes the next connection open a new stream. */
static void forget(struct stream *stream)
{
    stream->opened = stream->on_last_try = false;
    stream->store_id = stream->stream_id = 0;
}

static bool wants_connection(const struct stream *stream, bool wanted)
{
    return wanted || stream->batches.first;
}

static void hang_up(struct stream *stream, bool wanted)
{
    struct connection *connection = &stream->connection;
    bool was_open = stream_is_open(stream);
    int64_t now_ms = clock_now_ms();
    if ((was_open && connection->error.reason == REASON(DRAINING)) ||
        connection_lost_its_token(connection))
        rewind_to(stream, stream->acknowledged);
    if (was_open &&
        (!wants_connection(stream, wanted) || now_ms - stream->state_since_ms >= STABLE_AFTER_MS))
        retry_end_outage(&stream->retry);
    disconnect(stream);
    if (stream->on_last_try) {
        leave_in_doubt(stream);
        forget(stream);
    }
    if (stream->retry.in_outage)
        retry_fail(&stream->retry, connection->failure == WELFORD_REFUSED, now_ms);
}

/* Returns false if the connection has failed. */
static bool advance(struct stream *stream, bool wanted)
{
    enum io io = IO_DONE;
    if (stream->connection.state == CONNECTION_CLOSED) {
        if (!wants_connection(stream, wanted) || clock_now_ms() < stream->retry.next_ms)
            return true;
        dial(stream);
    }
    if (!stream_is_open(stream))
        io = greet(stream);
    if (io == IO_DONE)
        io = exchange(stream);
    if (io == IO_FAILED)
        hang_up(stream, wanted);
    return io != IO_FAILED;
}

static int64_t last_try_ms(const struct stream *stream)
{
    return stream_is_stranded(stream) && !stream->on_last_try
               ? deadline_after(stream->stranded_since_ms, stream->retry.retry_ms)
               : NEVER;
}

/* The last try is on a new connection, because the program may have made no call for a long time,
 * during which the server came back. */
static void begin_last_try(struct stream *stream)
{
    disconnect(stream);
    stream->on_last_try = stream->batches.first != NULL;
    retry_hurry(&stream->retry, clock_now_ms());
}

void stream_step(struct stream *stream, bool wanted)
{
    if (!stream->leads && !wants_connection(stream, wanted) &&
        stream->connection.state == CONNECTION_CLOSED)
        return;
    int64_t now_ms = stream->retry.last_step_ms = clock_now_ms();
    if (!advance(stream, wanted))
        advance(stream, wanted);
    if (now_ms >= last_try_ms(stream)) {
        begin_last_try(stream);
        advance(stream, wanted);
    }
}

void stream_watch(const struct stream *stream, bool wanted, struct pollfd *watch,
                  int64_t *deadline_ms)
{
    if (stream->connection.state == CONNECTION_CLOSED && wants_connection(stream, wanted))
        *deadline_ms = earlier(*deadline_ms, stream->retry.next_ms);
    else if (stream->connection.state == CONNECTION_GREETING)
        *deadline_ms = earlier(*deadline_ms, welcome_deadline_ms(stream));
    *deadline_ms = earlier(*deadline_ms, last_try_ms(stream));
    connection_watch(&stream->connection, stream_is_open(stream) && outflow_has_batch(stream),
                     watch, deadline_ms);
}

int64_t stream_stall_ms(const struct stream *stream)
{
    const struct bytes *out = &stream->connection.out;
    bool is_busy = stream->batches.first || out->begin < out->end;
    return stream_is_open(stream) && is_busy ? stream->progress_ms + STREAM_STALL_MS : NEVER;
}

void stream_pass_lead(struct stream *from, struct stream *to)
{
    from->leads = false;
    from->stranded_since_ms = clock_now_ms();
    from->defined = 0;
    /* A batch that is partly written can go to another server only once this connection is closed.
     * That is worth it if nothing else ties the stream to its server. */
    if (!from->last_written && stream_is_open(from))
        disconnect(from);
    to->leads = true;
    registry_undefine_all(to->context->registry);
}

void stream_redirect(struct stream *stream, struct server *server)
{
    disconnect(stream);
    stream->server = server;
    retry_hurry(&stream->retry, clock_now_ms());
}

void stream_finish(struct stream *stream)
{
    Welford__Goodbye goodbye = WELFORD__GOODBYE__INIT;
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_GOODBYE;
    request.goodbye = &goodbye;
    if (stream_is_open(stream) && connection_queue(&stream->connection, &request) == IO_DONE)
        connection_send(&stream->connection);
    connection_close(&stream->connection);
    forget(stream);
    retry_end_outage(&stream->retry);
}

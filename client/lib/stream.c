#include "client/lib/stream.h"

#include "client/lib/buffer.h"
#include "client/lib/clock.h"
#include "client/lib/define.h"

/* A connection that ends sooner, with nothing acknowledged, does not end an outage. */
#define STABLE_AFTER_MS 5000
/* A node that is recovering accepts and says nothing, and may be the only one. */
#define SOLE_WELCOME_TIMEOUT_MS 30000
/* A step reads at most this many replies, so that no server can keep a push from returning. */
#define STEP_MAX_REPLIES 1024

/* Drops the batches up to `number` from the window, and returns how many samples they held. Unless
 * `all_counted`, the reports of invalid values among them are in doubt. */
static uint64_t settle_up_to(struct stream *stream, uint64_t number, bool all_counted)
{
    uint64_t samples = 0, invalid = stream->window->invalid;
    for (; stream->acknowledged < number; stream->acknowledged++)
        samples += window_settle(stream->window);
    stream->samples_in_flight -= samples;
    if (!all_counted)
        stream->tally->invalid_in_doubt += invalid - stream->window->invalid;
    if (stream->acknowledged == stream->written) {
        stream->last_written = NULL;
        stream->unflushed_bytes = 0;
    }
    return samples;
}

/* Starts again from the window's oldest batch, which will be sent as `number` + 1. The caller knows
 * that no batch in the window has been counted. */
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
    tally_settled(stream->tally, samples, refused < samples ? refused : samples, ack->refusals,
                  ack->n_refusals);
    stream->refused = ack->refused;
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
        stream->tally->in_doubt += settle_up_to(stream, stream->written, false);
    }
    rewind_to(stream, welcome->resumed ? welcome->last_batch : 0);
    stream->refused = welcome->resumed ? welcome->refused : 0;
    stream->store_id = welcome->store_id;
    stream->stream_id = welcome->stream_id;
    stream->durable = welcome->durable;
    stream->tally->reconnects += stream->opened;
    stream->opened = true;
    stream->retry.exhausted = false;
    stream->state_since_ms = clock_now_ms();
    stream->sent_bytes = 0;
    registry_undefine_all(stream->registry);
    return IO_DONE;
}

static enum io dial(struct stream *stream)
{
    struct server *server = &stream->servers->list[stream->retry.server];
    if (stream->may_block)
        server_refresh(server);
    retry_attempt(&stream->retry, clock_now_ms());
    Welford__Hello hello = WELFORD__HELLO__INIT;
    hello.push = true;
    hello.store_id = stream->store_id;
    hello.stream_id = stream->stream_id;
    return connection_start(&stream->connection, server, stream->servers->cluster, &hello);
}

static int64_t welcome_deadline_ms(const struct stream *stream)
{
    int64_t soonest_ms = stream->state_since_ms + WELCOME_TIMEOUT_MS;
    int64_t latest_ms = earlier(stream->state_since_ms + SOLE_WELCOME_TIMEOUT_MS,
                                retry_deadline_ms(&stream->retry));
    bool sole = stream->servers->count == 1 || stream->last_written;
    return sole && latest_ms > soonest_ms ? latest_ms : soonest_ms;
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
    if (io == IO_AGAIN && clock_now_ms() >= welcome_deadline_ms(stream))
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

static struct batch *next_batch(const struct stream *stream)
{
    return stream->last_written ? stream->last_written->next : stream->window->oldest;
}

/* Each Flush costs the node a seal, so a filling window sends one for each quarter of it. */
static bool wants_flush(const struct stream *stream)
{
    const struct window *window = stream->window;
    if (stream->awaited && !next_batch(stream))
        return stream->unflushed_bytes > 0;
    return window->bytes >= window->max_bytes / 2 &&
           stream->unflushed_bytes >= window->max_bytes / 4;
}

/* Queues one frame that must go before the next batch, if there is one. */
static enum io queue_preamble(struct stream *stream)
{
    if (!wants_flush(stream))
        return next_batch(stream) ? define_queue(&stream->connection, stream->registry) : IO_DONE;
    Welford__Flush flush = WELFORD__FLUSH__INIT;
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_FLUSH;
    request.flush = &flush;
    stream->unflushed_bytes = 0;
    return connection_queue(&stream->connection, &request);
}

static enum io write_batch(struct stream *stream, struct batch *batch)
{
    if (stream->sent_bytes == 0)
        batch_set_number(batch, stream->written + 1);
    enum io io =
        connection_send_frame(&stream->connection, batch->frame, batch->size, &stream->sent_bytes);
    if (io == IO_DONE) {
        stream->written++;
        stream->last_written = batch;
        stream->samples_in_flight += batch->samples;
        stream->unflushed_bytes += batch_bytes(batch);
        stream->sent_bytes = 0;
    }
    return io;
}

static enum io write_batches(struct stream *stream)
{
    struct connection *connection = &stream->connection;
    enum io io = connection_send(connection);
    while (io == IO_DONE) {
        if (stream->sent_bytes == 0 && queue_preamble(stream) == IO_FAILED)
            return IO_FAILED;
        if (connection->out.begin < connection->out.end)
            io = connection_send(connection);
        else if (next_batch(stream))
            io = write_batch(stream, next_batch(stream));
        else
            break;
    }
    return io;
}

/* Reads first: a batch written to a connection that has ended would be in flight for nothing. */
static enum io exchange(struct stream *stream)
{
    if (read_acks(stream) == IO_FAILED)
        return IO_FAILED;
    if (write_batches(stream) != IO_FAILED)
        return IO_AGAIN;
    read_acks(stream); /* the node may have sent an Ack or an Error before it closed */
    return IO_FAILED;
}

static bool wants_connection(const struct stream *stream)
{
    return stream->awaited || stream->window->oldest;
}

static void hang_up(struct stream *stream)
{
    struct connection *connection = &stream->connection;
    bool was_open = stream_is_open(stream), refused = connection->failure == WELFORD_REFUSED;
    int64_t now_ms = clock_now_ms();
    if (was_open && connection->error.reason == REASON(DRAINING))
        rewind_to(stream, stream->acknowledged);
    if (was_open &&
        (!wants_connection(stream) || now_ms - stream->state_since_ms >= STABLE_AFTER_MS))
        retry_end_outage(&stream->retry);
    connection_close(connection);
    if (stream->retry.in_outage)
        retry_fail(&stream->retry, stream->last_written != NULL, refused, now_ms);
}

void stream_step(struct stream *stream)
{
    stream->retry.last_step_ms = clock_now_ms();
    for (size_t attempt = 0; attempt <= stream->servers->count; attempt++) {
        enum io io = IO_DONE;
        if (stream->connection.state == CONNECTION_CLOSED) {
            if (!wants_connection(stream) || clock_now_ms() < stream->retry.next_ms)
                return;
            io = dial(stream);
        }
        if (io == IO_DONE && !stream_is_open(stream))
            io = greet(stream);
        if (io == IO_DONE)
            io = exchange(stream);
        if (io != IO_FAILED)
            return;
        hang_up(stream);
    }
}

void stream_sleep(const struct stream *stream, int64_t deadline_ms)
{
    bool writing = false;
    if (stream_is_open(stream))
        writing = next_batch(stream) != NULL;
    else if (stream->connection.state == CONNECTION_CLOSED)
        deadline_ms = earlier(deadline_ms, stream->retry.next_ms);
    else if (stream->connection.state == CONNECTION_GREETING)
        deadline_ms = earlier(deadline_ms, welcome_deadline_ms(stream));
    connection_sleep(&stream->connection, writing, deadline_ms);
}

void stream_finish(struct stream *stream)
{
    Welford__Goodbye goodbye = WELFORD__GOODBYE__INIT;
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_GOODBYE;
    request.goodbye = &goodbye;
    if (stream_is_open(stream) && !stream->window->oldest &&
        connection_queue(&stream->connection, &request) == IO_DONE)
        connection_send(&stream->connection);
}

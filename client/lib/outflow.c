#include "client/lib/outflow.h"

#include "client/lib/buffer.h"
#include "client/lib/define.h"

/* Returns the first of the stream's own batches that is not in flight. */
static struct batch *next_own_batch(const struct stream *stream)
{
    return stream->last_written ? stream->last_written->next : stream->batches.first;
}

/* A stream holds one window at most, since all that it holds may be stranded. */
bool outflow_has_batch(const struct stream *stream)
{
    const struct window *window = stream->context->window;
    return next_own_batch(stream) ||
           (stream->leads && window->unsent.first && stream->batches.bytes < window->max_bytes);
}

/* Each Flush costs the node a seal, so a filling window sends one for each quarter of it. */
static bool wants_flush(const struct stream *stream)
{
    const struct window *window = stream->context->window;
    if (stream->context->awaited && !outflow_has_batch(stream))
        return stream->unflushed_bytes > 0;
    return stream->batches.bytes + window->unsent.bytes >= window->max_bytes / 2 &&
           stream->unflushed_bytes >= window->max_bytes / 4;
}

static enum io queue_flush(struct stream *stream)
{
    Welford__Flush flush = WELFORD__FLUSH__INIT;
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_FLUSH;
    request.flush = &flush;
    stream->unflushed_bytes = 0;
    return connection_queue(&stream->connection, &request);
}

/* Queues one frame that must go before the next batch, if there is one. */
static enum io queue_preamble(struct stream *stream)
{
    if (wants_flush(stream))
        return queue_flush(stream);
    if (!outflow_has_batch(stream))
        return IO_DONE;
    return define_queue(&stream->connection, stream->context->registry,
                        stream->leads ? NULL : &stream->defined);
}

static enum io write_batch(struct stream *stream)
{
    if (!next_own_batch(stream))
        queue_append(&stream->batches, queue_take_first(&stream->context->window->unsent));
    struct batch *batch = next_own_batch(stream);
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

enum io outflow_write(struct stream *stream)
{
    struct connection *connection = &stream->connection;
    enum io io = connection_send(connection);
    while (io == IO_DONE) {
        if (stream->sent_bytes == 0 && queue_preamble(stream) == IO_FAILED)
            return IO_FAILED;
        if (connection->out.begin < connection->out.end)
            io = connection_send(connection);
        else if (outflow_has_batch(stream))
            io = write_batch(stream);
        else
            break;
    }
    return io;
}

/* Carries batches to one server so that none is counted twice, across connections.
 *
 * The first `written - acknowledged` batches of the stream's queue are in flight: the node had all
 * their bytes, and may have counted them. Only that node's store can say, in an Ack, in the Welcome
 * that resumes the stream, or by closing in order, as at a drain. If a new stream is opened
 * instead, they are in doubt. The batches after them are known not to be counted, and go back to
 * the window when the connection ends, for any stream to take.
 *
 * Only the stream that *leads* takes batches from the window. The batches that a stream still holds
 * when it stops leading are *stranded*. It goes on with them for the retry time, tries its server a
 * last time, and then gives them up as in doubt. */
#pragma once

#include "client/lib/connection.h"
#include "client/lib/registry.h"
#include "client/lib/retry.h"
#include "client/lib/tally.h"
#include "client/lib/window.h"

/* A node acknowledges within about 100 ms and one sync of its disk. A stream that has made no
 * progress for this long is *stalled*, and another server is worth trying. */
#define STREAM_STALL_MS 1000

/* What the streams of a handle share. */
struct stream_context {
    struct servers *servers;
    struct registry *registry;
    struct window *window;
    struct tally *tally;
    bool awaited;   /* a caller waits: connect, and ask for acknowledgements */
    bool may_block; /* the caller can wait for the lookup of a host name */
    bool has_connected;
};

struct stream {
    struct stream_context *context;
    struct server *server;
    bool leads;

    struct connection connection;
    struct retry retry;
    int64_t state_since_ms; /* when the Hello was sent, or later when the Welcome came */
    int64_t progress_ms;    /* of the latest Ack or Welcome, or write with nothing in flight */

    bool opened, durable;
    uint64_t store_id, stream_id;
    uint64_t acknowledged, written; /* batch numbers */
    uint64_t refused;               /* the node's latest total of refused samples */

    struct queue batches;
    struct batch *last_written; /* NULL while none is in flight */
    size_t sent_bytes;          /* of the next batch, which may be partly written */
    size_t unflushed_bytes;     /* written since the last Flush */
    uint64_t samples_in_flight;

    /* While its batches are stranded: */
    int64_t stranded_since_ms; /* renewed by each Ack */
    uint32_t defined;          /* the connection knows the ids below it */
    bool on_last_try;
};

/* Does all that can be done without blocking. The stream connects if it is `wanted`, or if it holds
 * batches. */
void stream_step(struct stream *stream, bool wanted);

/* Fills `watch`, and lowers `*deadline_ms` to when another step is worth taking. */
void stream_watch(const struct stream *stream, bool wanted, struct pollfd *watch,
                  int64_t *deadline_ms);

static inline bool stream_is_open(const struct stream *stream)
{
    return stream->connection.state == CONNECTION_OPEN;
}

static inline bool stream_is_stranded(const struct stream *stream)
{
    return !stream->leads && stream->batches.first;
}

/* Returns when the stream stalls unless it makes progress: NEVER if it is idle or not open. */
int64_t stream_stall_ms(const struct stream *stream);

/* Moves the lead to `to`, which must be open. */
void stream_pass_lead(struct stream *from, struct stream *to);

/* Closes the connection, and makes the stream try `server` from now on. */
void stream_redirect(struct stream *stream, struct server *server);

/* Ends a stream that holds no batches, with a Goodbye if it is open. */
void stream_finish(struct stream *stream);

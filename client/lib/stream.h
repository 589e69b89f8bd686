/* Carries the window's batches to a node so that none is counted twice, across connections.
 *
 * The window's first `written - acknowledged` batches are in flight: the node had all their bytes,
 * and may have counted them. Only that node can say, in an Ack, in the Welcome that resumes the
 * stream, or by draining. If a new stream is opened instead, they are in doubt. The batches after
 * them are known not to be counted, and take whatever numbers come next. */
#pragma once

#include "client/lib/connection.h"
#include "client/lib/registry.h"
#include "client/lib/retry.h"
#include "client/lib/tally.h"
#include "client/lib/window.h"

struct stream {
    struct servers *servers;
    struct registry *registry;
    struct window *window;
    struct tally *tally;

    struct connection connection;
    struct retry retry;
    int64_t state_since_ms; /* when the Hello was sent, or later when the Welcome came */
    bool awaited;           /* a caller waits: connect, and ask for acknowledgements */
    bool may_block;         /* the caller can wait for the lookup of a host name */

    bool opened, durable;
    uint64_t store_id, stream_id;
    uint64_t acknowledged, written; /* batch numbers */
    uint64_t refused;               /* the node's latest total of refused samples */

    struct batch *last_written; /* NULL while none is in flight */
    size_t sent_bytes;          /* of the next batch, which may be partly written */
    size_t unflushed_bytes;     /* written since the last Flush */
    uint64_t samples_in_flight;
};

/* Does all that can be done without blocking. */
void stream_step(struct stream *stream);

/* Sleeps until another step is worth taking, or until the deadline. */
void stream_sleep(const struct stream *stream, int64_t deadline_ms);

static inline bool stream_is_open(const struct stream *stream)
{
    return stream->connection.state == CONNECTION_OPEN;
}

/* Says Goodbye if the stream is open and has nothing left. */
void stream_finish(struct stream *stream);

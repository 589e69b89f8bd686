/* A node's client streams: for each, the last batch accepted and the last committed.
 *
 * A stream can be resumed on another worker, so they all share this table. The caller keeps two
 * calls from overlapping, except for stream_accept, which is on the hot path and needs no lock. */
#pragma once

#include <sys/queue.h>

#include "daemon/intake/seal.h"

#define STREAMS_MAX_ABANDONED 100000
#define STREAM_KEEP_MS (INT64_C(24) * 3600 * 1000)

struct stream {
    uint64_t id;
    /* The last batch accepted, in the low bits, and above it the fence, which each resume raises to
     * shut out the old connection. They share one word, so that a batch is accepted either before a
     * resume, which then sees it, or not at all. */
    _Atomic uint64_t position;
    uint64_t committed, refused; /* the last committed batch, and the samples refused up to it */
    unsigned holders;            /* its sessions; with none it is abandoned */
    bool ended;                  /* the client said goodbye, so it cannot be resumed */
    int64_t abandoned_ms;
    TAILQ_ENTRY(stream) link;
};

struct streams {
    void *by_id;
    TAILQ_HEAD(, stream) abandoned; /* the oldest first */
    size_t abandoned_count;
    LIST_HEAD(, session) sessions;
};

void streams_init(struct streams *streams);

/* Also frees the closed sessions whose last marks were never committed. */
void streams_free(struct streams *streams);

/* Adds a stream that was read from the store. It counts as abandoned since `now_ms`. */
void streams_restore(struct streams *streams, const struct stream_mark *mark, int64_t now_ms);

/* Both hold the stream until streams_release, and give the fence for stream_accept. streams_resume
 * returns NULL for a stream that is unknown or has ended. */
struct stream *streams_create(struct streams *streams, uint64_t id, uint64_t *fence);
struct stream *streams_resume(struct streams *streams, uint64_t id, uint64_t *fence);
void streams_release(struct streams *streams, struct stream *stream, int64_t now_ms);

/* Forgets the oldest abandoned stream, if it is too old or there are too many. Returns its id, or 0
 * if none is due. */
uint64_t streams_expire(struct streams *streams, int64_t now_ms);

/* Moves the stream from the batch `from` to `to`, unless it was resumed since `fence`. */
bool stream_accept(struct stream *stream, uint64_t fence, uint64_t from, uint64_t to);

/* Whether every batch that the stream accepted is committed. */
bool stream_is_settled(const struct stream *stream);

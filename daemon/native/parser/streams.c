#include "daemon/native/parser/streams.h"

#include <search.h>

#include "daemon/native/parser/session.h"

#define BATCH_BITS 44
#define FENCE_STEP (UINT64_C(1) << BATCH_BITS)
#define BATCH_MASK (FENCE_STEP - 1)

static int by_id(const void *a, const void *b)
{
    uint64_t first = ((const struct stream *)a)->id, second = ((const struct stream *)b)->id;
    return (first > second) - (first < second);
}

void streams_init(struct streams *streams)
{
    *streams = (struct streams){0};
    TAILQ_INIT(&streams->abandoned);
}

void streams_free(struct streams *streams)
{
    for (struct session *session = LIST_FIRST(&streams->sessions), *next; session; session = next) {
        next = LIST_NEXT(session, link);
        free(session);
    }
    tdestroy(streams->by_id, free);
}

struct stream *streams_create(struct streams *streams, uint64_t id, uint64_t *fence)
{
    struct stream *stream = must_zalloc(sizeof *stream);
    stream->id = id;
    stream->holders = 1;
    if (!tsearch(stream, &streams->by_id, by_id))
        abort();
    *fence = 0;
    return stream;
}

void streams_restore(struct streams *streams, const struct stream_mark *mark, int64_t now_ms)
{
    uint64_t fence;
    struct stream *stream = streams_create(streams, mark->stream, &fence);
    stream->position = stream->committed = mark->batch;
    stream->refused = mark->refused;
    streams_release(streams, stream, now_ms);
}

static void unlist(struct streams *streams, struct stream *stream)
{
    TAILQ_REMOVE(&streams->abandoned, stream, link);
    streams->abandoned_count--;
}

struct stream *streams_resume(struct streams *streams, uint64_t id, uint64_t *fence)
{
    struct stream **found = tfind(&(struct stream){.id = id}, &streams->by_id, by_id);
    if (!found || (*found)->ended)
        return NULL;
    struct stream *stream = *found;
    if (stream->holders++ == 0)
        unlist(streams, stream);
    *fence = (atomic_fetch_add(&stream->position, FENCE_STEP) + FENCE_STEP) & ~BATCH_MASK;
    return stream;
}

static void forget(struct streams *streams, struct stream *stream)
{
    tdelete(stream, &streams->by_id, by_id);
    free(stream);
}

void streams_release(struct streams *streams, struct stream *stream, int64_t now_ms)
{
    if (--stream->holders > 0)
        return;
    if (stream->ended) {
        forget(streams, stream);
        return;
    }
    stream->abandoned_ms = now_ms;
    TAILQ_INSERT_TAIL(&streams->abandoned, stream, link);
    streams->abandoned_count++;
}

uint64_t streams_expire(struct streams *streams, int64_t now_ms)
{
    struct stream *oldest = TAILQ_FIRST(&streams->abandoned);
    if (!oldest || (streams->abandoned_count <= STREAMS_MAX_ABANDONED &&
                    now_ms - oldest->abandoned_ms < STREAM_KEEP_MS))
        return 0;
    uint64_t id = oldest->id;
    unlist(streams, oldest);
    forget(streams, oldest);
    return id;
}

bool stream_accept(struct stream *stream, uint64_t fence, uint64_t from, uint64_t to)
{
    uint64_t expected = fence | from;
    return atomic_compare_exchange_strong(&stream->position, &expected, fence | to);
}

bool stream_is_settled(const struct stream *stream)
{
    return (stream->position & BATCH_MASK) == stream->committed;
}

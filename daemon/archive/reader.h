/* Serves the calls that come to a node's archive, from its own workers and from other nodes. The
 * open questions take turns, a step each. One thread calls it. */
#pragma once

#include "daemon/archive/reading.h"
#include "daemon/series/call.h"

/* Each open reading holds a snapshot and a buffer for each file. The rest wait their turn. */
#define READER_MAX_OPEN 16
#define READER_MAX_QUESTIONS 1024
/* A question is dropped if its caller asks for no page for this long, or for the shorter time if
 * another waits for its place. */
#define READER_IDLE_MS 60000
#define READER_CROWDED_IDLE_MS 5000

/* The caller sets the first two fields, and zeroes the rest. */
struct reader {
    struct vault *vault;
    struct switchboard switchboard;
    VEC(struct visit *) visits; /* the oldest first */
    struct arena arena;
};

/* Takes over any call but a CHUNK. Call reader_step after it. */
void reader_receive(struct reader *reader, Piece__Call *call, int64_t now_us);

/* Does a step of each question that can take one. `snapshot` is the node's newest, or NULL. Returns
 * the monotonic time at which to call it again, unless a snapshot or a call comes first. */
int64_t reader_step(struct reader *reader, struct snapshot *snapshot, int64_t now_us);
void reader_free(struct reader *reader);

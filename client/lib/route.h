/* Chooses the server that gets new batches. A handle has a stream for each server, and one leads.
 *
 * While the leader has work and is closed or stalled, the route searches. It tries the servers
 * after the leader: one more each time that all before it have failed, and twice as many each
 * NEXT_SERVER_MS. Attempts overlap, so a silent server delays the others only by that much, and a
 * slow one is not cut off. The first stream that is open and not stalled takes the lead, and keeps
 * it until it fails in turn. A node commits before it welcomes a new stream, so one whose disk
 * fails never takes the lead. */
#pragma once

#include "client/lib/stream.h"

struct route {
    struct stream_context context;
    struct stream *streams;
    struct pollfd *watches;
    size_t count, leader;
    size_t reach;     /* how many streams the search tries, from the leader on; 0: no search */
    int64_t widen_ms; /* when the reach next doubles */
};

/* Returns false if memory runs out. The caller must still call route_free. */
bool route_init(struct route *route, struct stream_context context);
void route_set_retry_ms(struct route *route, int retry_ms);

/* Says Goodbye on each open stream that has nothing left. */
void route_finish(struct route *route);

/* Closes without sending anything, so a forked child may call it. */
void route_free(struct route *route);

/* Does all that can be done without blocking. */
void route_step(struct route *route);

/* Sleeps until another step is worth taking, or until the deadline. */
void route_sleep(struct route *route, int64_t deadline_ms);

/* These two bracket a caller's wait. */
void route_begin_wait(struct route *route, bool may_block, int64_t now_ms);
void route_end_wait(struct route *route);

/* Lets every server be tried at once. route_all_have_failed counts from here. */
void route_hurry(struct route *route);
bool route_all_have_failed(const struct route *route);

/* Whether every server refuses the handle, or has failed for the retry time. */
bool route_is_exhausted(const struct route *route);

/* Whether any stream has a connection, or is making one. */
bool route_is_connected(const struct route *route);

static inline struct stream *route_leader(const struct route *route)
{
    return &route->streams[route->leader];
}

/* Returns the stream that a search tries last, whose failure stands for that of the search. */
const struct stream *route_last_resort(const struct route *route);

/* Returns the stream that a flush is waiting for: the leader if it is stuck, and otherwise one that
 * is stranded, since the leader's batches are about to be acknowledged. */
const struct stream *route_awaited(const struct route *route);

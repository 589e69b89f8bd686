/* A session is the pushing side of one native connection: its stream, its series ids and its
 * batches.
 *
 * It belongs to one worker. A call that takes `streams` must have that shared table to itself. A
 * session lasts until it is closed and its last mark is committed. */
#pragma once

#include "daemon/intake/intake.h"
#include "daemon/native/parser/streams.h"

struct session {
    void *owner; /* the connection to acknowledge to; NULL once the session is closed */
    struct stream *stream;
    uint64_t fence;
    bool resumed;
    bool ready;              /* it may be welcomed, and take batches */
    uint64_t batch, refused; /* the stream's last accepted batch, and its refused samples */
    VEC(uint32_t) slots;     /* the intake's slots, by the connection's series id */
    bool has_gaps;           /* if false, an id's slot is slots[0] + id and needs no lookup */

    unsigned marks;         /* how many of its marks are not yet committed */
    uint64_t mark_sequence; /* the seal that has its newest mark */
    size_t mark_place;      /* that mark's index in the seal */
    LIST_ENTRY(session) link;
};

/* Resumes the stream `resume_id` if the node has it, and otherwise begins `new_id`. */
struct session *session_open(struct streams *streams, struct intake *intake, void *owner,
                             uint64_t resume_id, uint64_t new_id);

/* Whether the session may be welcomed. A new stream is ready once it is committed, so that a
 * restart cannot make it look forgotten. A resumed one is ready once its old connection's batches
 * are committed: a later batch must not get to the disk before them. The caller must have the table
 * of streams to itself. */
bool session_check_ready(struct session *session);

/* These take a Define and a Batch. After a failure the connection must end, and a batch that fails
 * has added nothing. The samples that a batch refuses go into its mark, and also stay in the
 * intake's `refusals` for the caller to take. */
bool session_define(struct session *session, struct intake *intake, const Welford__Define *define,
                    struct error *error);
bool session_batch(struct session *session, struct intake *intake, const Welford__Batch *batch,
                   struct error *error);

/* Ends the stream, which the next seal removes from the store. The caller must have the table of
 * streams to itself. */
bool session_goodbye(struct session *session, struct intake *intake, struct error *error);

void session_close(struct session *session, struct streams *streams, struct intake *intake,
                   int64_t now_ms);

/* Call for each mark of a committed seal. Returns the owner to send an Ack to, or NULL. */
void *session_committed(const struct stream_mark *mark, struct streams *streams, int64_t now_ms);

/* Forgets streams that were abandoned too long ago, with the next seal. */
void session_expire_streams(struct streams *streams, struct intake *intake, int64_t now_ms);

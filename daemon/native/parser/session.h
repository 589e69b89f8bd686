/* The pushing side of one native connection: its stream, its series ids and its batches.
 *
 * It belongs to one worker. Calls that take `streams` need that table to themselves. A session
 * lasts until it is closed and its last mark is committed. */
#pragma once

#include "daemon/intake/intake.h"
#include "daemon/native/parser/streams.h"

struct session {
    void *owner; /* NULL once closed */
    struct stream *stream;
    uint64_t fence;
    bool resumed;
    bool ready;              /* it may be welcomed, and take batches */
    uint64_t batch, refused; /* accepted so far */
    VEC(uint32_t) slots;     /* by series id */
    bool has_gaps;           /* between its slots; with none, an id's slot needs no lookup */

    unsigned marks; /* not yet committed */
    uint64_t mark_sequence;
    size_t mark_place; /* of the newest, in that seal */
    LIST_ENTRY(session) link;
};

/* Resumes the stream `resume_id` if the node has it, and otherwise begins `new_id`. */
struct session *session_open(struct streams *streams, struct intake *intake, void *owner,
                             uint64_t resume_id, uint64_t new_id);

/* A new stream is ready once it is committed, so that a restart cannot make it look forgotten. A
 * resumed one is ready once its old connection's batches are: a later batch must not get to the
 * disk before them. Needs the streams. */
bool session_check_ready(struct session *session);

/* After a failure the connection must end. A batch that fails has added nothing. The samples that
 * a batch refuses are left in the intake's tally too. */
bool session_define(struct session *session, struct intake *intake, const Welford__Define *define,
                    struct error *error);
bool session_batch(struct session *session, struct intake *intake, const Welford__Batch *batch,
                   struct error *error);

/* Needs the streams. */
bool session_goodbye(struct session *session, struct intake *intake, struct error *error);

void session_close(struct session *session, struct streams *streams, struct intake *intake,
                   int64_t now_ms);

/* Call for each mark of a committed seal. Returns the owner to send an Ack to, or NULL. */
void *session_committed(const struct stream_mark *mark, struct streams *streams, int64_t now_ms);

/* Forgets streams that were abandoned too long ago, with the next seal. */
void session_expire_streams(struct streams *streams, struct intake *intake, int64_t now_ms);

#include "daemon/native/parser/session.h"

#include <inttypes.h>

#include "daemon/intake/column.h"
#include "daemon/native/parser/table.h"
#include "proto/frame.h"
#include "proto/key.h"

/* The session's mark in the next seal, brought up to date. */
static struct stream_mark *mark(struct session *session, struct intake *intake)
{
    if (session->marks == 0 || session->mark_sequence != intake->sequence) {
        session->marks++;
        session->mark_sequence = intake->sequence;
        session->mark_place = intake->marks.count;
        vec_push(&intake->marks,
                 (struct stream_mark){.stream = session->stream->id, .session = session});
    }
    struct stream_mark *newest = &intake->marks.at[session->mark_place];
    newest->batch = session->batch;
    newest->refused = session->refused;
    return newest;
}

struct session *session_open(struct streams *streams, struct intake *intake, void *owner,
                             uint64_t resume_id, uint64_t new_id)
{
    struct session *session = must_zalloc(sizeof *session);
    LIST_INSERT_HEAD(&streams->sessions, session, link);
    session->owner = owner;
    session->stream = streams_resume(streams, resume_id, &session->fence);
    session->resumed = session->stream != NULL;
    if (!session->resumed) {
        session->stream = streams_create(streams, new_id, &session->fence);
        mark(session, intake);
    }
    return session;
}

bool session_check_ready(struct session *session)
{
    if (!session->ready && session->marks == 0 && stream_is_settled(session->stream)) {
        session->ready = true;
        session->batch = session->stream->committed;
        session->refused = session->stream->refused;
    }
    return session->ready;
}

static bool build_key(const Welford__Series *series, struct key_buffer *key, struct error *error)
{
    struct tag tags[KEY_MAX_TAGS];
    for (size_t i = 0; i < size_min(series->n_tags, KEY_MAX_TAGS); i++)
        tags[i] = (struct tag){text_of_bytes(series->tags[i]->key),
                               text_of_bytes(series->tags[i]->value)};
    return key_build(key, text_of_bytes(series->name), tags, series->n_tags, error);
}

bool session_define(struct session *session, struct intake *intake, const Welford__Define *define,
                    struct error *error)
{
    for (size_t i = 0; i < define->n_series; i++) {
        uint32_t id = define->series[i]->id, slot;
        if (id > session->slots.count || id >= CONNECTION_MAX_IDS)
            return error_set(error, REASON(BAD_REQUEST),
                             "the series id %u leaves a gap or is past the limit: the next id is "
                             "%zu, and a connection has at most %u",
                             id, session->slots.count, CONNECTION_MAX_IDS);
        struct key_buffer key;
        if (!build_key(define->series[i], &key, error) ||
            !intake_hold(intake, key_text(&key), &slot, error))
            return false;
        if (id < session->slots.count)
            intake_release(intake, session->slots.at[id]);
        session->has_gaps |= session->slots.count > 0 && slot != session->slots.at[0] + id;
        vec_extend(&session->slots, (size_t)id + 1);
        session->slots.at[id] = slot;
    }
    return true;
}

#define ID_LANES 8

/* Whether every id is below `limit`. An id that is not sets the top bit of itself or of limit - 1 -
 * id. That needs no comparison, so the compiler can use SIMD lanes on any CPU. */
static bool are_below(const uint32_t *ids, size_t count, uint32_t limit)
{
    uint32_t lanes[ID_LANES] = {0}, signs = 0;
    size_t i = 0;
    for (; i + ID_LANES <= count; i += ID_LANES)
#pragma GCC unroll 8
        for (size_t lane = 0; lane < ID_LANES; lane++)
            lanes[lane] |= id_at(ids, i + lane) | (limit - 1 - id_at(ids, i + lane));
    for (; i < count; i++)
        signs |= id_at(ids, i) | (limit - 1 - id_at(ids, i));
    for (size_t lane = 0; lane < ID_LANES; lane++)
        signs |= lanes[lane];
    return signs <= INT32_MAX;
}

static bool check_ids(const struct session *session, const uint32_t *ids, size_t count,
                      struct error *error)
{
    if (are_below(ids, count, (uint32_t)session->slots.count))
        return true;
    size_t first = 0;
    while (id_at(ids, first) < session->slots.count)
        first++;
    return error_set(error, REASON(BAD_REQUEST), "the series id %u is not defined",
                     id_at(ids, first));
}

static bool check_batch(const struct session *session, const Welford__Batch *batch,
                        struct error *error)
{
    bool valid = check_ids(session, batch->ids, batch->n_ids, error) &&
                 check_ids(session, batch->column_ids, batch->n_column_ids, error);
    for (size_t i = 0; valid && i < batch->n_runs; i++)
        valid = check_ids(session, &batch->runs[i]->id, 1, error);
    for (size_t i = 0; valid && i < batch->n_summaries; i++)
        valid = check_ids(session, &batch->summaries[i]->id, 1, error);
    for (size_t i = 0; valid && i < batch->n_tables; i++)
        valid = table_check(batch->tables[i], error) &&
                check_ids(session, batch->tables[i]->ids, batch->tables[i]->n_ids, error);
    return valid;
}

static bool advance(struct session *session, uint64_t to, struct error *error)
{
    if (!stream_accept(session->stream, session->fence, session->batch, to))
        return error_set(error, REASON(FENCED), "this stream was resumed on another connection");
    session->batch = to;
    return true;
}

static bool accept_batch(struct session *session, const Welford__Batch *batch, struct error *error)
{
    if (batch->number != session->batch + 1)
        return error_set(error, REASON(BAD_REQUEST),
                         "batch %" PRIu64 " is out of order: the next is %" PRIu64, batch->number,
                         session->batch + 1);
    if (batch->n_ids != batch->n_values)
        return error_set(error, REASON(BAD_REQUEST), "batch %" PRIu64 " has %zu ids but %zu values",
                         batch->number, batch->n_ids, batch->n_values);
    if (!check_batch(session, batch, error))
        return error_wrap(error, "batch %" PRIu64, batch->number);
    return advance(session, batch->number, error);
}

bool session_batch(struct session *session, struct intake *intake, const Welford__Batch *batch,
                   struct error *error)
{
    if (!accept_batch(session, batch, error))
        return false;
    const uint32_t *slots = session->slots.at;
    for (size_t i = 0; i < batch->n_tables; i++)
        table_add(batch->tables[i], intake, slots);
    table_set_columns(batch->column_ids, batch->n_column_ids, true, intake, slots);
    for (size_t i = 0; i < batch->n_runs; i++)
        intake_add_run(intake, slots[batch->runs[i]->id], batch->runs[i]);
    if (session->has_gaps)
        intake_add_scattered(intake, slots, batch->ids, batch->values, batch->n_ids);
    else if (batch->n_ids > 0)
        intake_add_adjacent(intake, slots[0], batch->ids, batch->values, batch->n_ids);
    table_set_columns(batch->column_ids, batch->n_column_ids, false, intake, slots);
    for (size_t i = 0; i < batch->n_summaries; i++)
        intake_add_summary(intake, slots[batch->summaries[i]->id], batch->summaries[i]);

    session->refused += tally_total(intake->refusals);
    tally_merge(&mark(session, intake)->refusals, intake->refusals);
    return true;
}

bool session_goodbye(struct session *session, struct intake *intake, struct error *error)
{
    if (!advance(session, session->batch, error))
        return false;
    session->stream->ended = true;
    mark(session, intake)->forget = true;
    return true;
}

static void free_if_done(struct session *session, struct streams *streams, int64_t now_ms)
{
    if (session->owner || session->marks > 0)
        return;
    streams_release(streams, session->stream, now_ms);
    LIST_REMOVE(session, link);
    free(session);
}

void session_close(struct session *session, struct streams *streams, struct intake *intake,
                   int64_t now_ms)
{
    for (size_t i = 0; i < session->slots.count; i++)
        intake_release(intake, session->slots.at[i]);
    vec_free(&session->slots);
    session->owner = NULL;
    free_if_done(session, streams, now_ms);
}

void *session_committed(const struct stream_mark *mark, struct streams *streams, int64_t now_ms)
{
    struct session *session = mark->session;
    if (!session)
        return NULL;
    void *owner = session->owner;
    session->stream->committed = mark->batch;
    session->stream->refused = mark->refused;
    session->marks--;
    free_if_done(session, streams, now_ms);
    return owner;
}

void session_expire_streams(struct streams *streams, struct intake *intake, int64_t now_ms)
{
    for (uint64_t id; (id = streams_expire(streams, now_ms)) != 0;)
        vec_push(&intake->marks, (struct stream_mark){.stream = id, .forget = true});
}

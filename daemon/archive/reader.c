#include "daemon/archive/reader.h"

#include "daemon/archive/fetch.h"

#define MAX_GROUP_BYTES (256u << 20)
#define LISTING_POLL_US 10000

/* One caller's question. */
struct visit {
    Piece__Call *ask;
    bool wants_page;
    int64_t heard_us, told_us; /* when the last call came from it, and when one last went */
    struct reading *reading;   /* NULL until its turn */
};

static void close_reading(struct visit *visit)
{
    if (visit->reading)
        reading_close(visit->reading);
    free(visit->reading);
    visit->reading = NULL;
}

static void end_visit(struct reader *reader, size_t place)
{
    struct visit *visit = reader->visits.at[place];
    close_reading(visit);
    message_free(visit->ask);
    free(visit);
    vec_remove(&reader->visits, place, 1);
}

void reader_free(struct reader *reader)
{
    while (reader->visits.count > 0)
        end_visit(reader, reader->visits.count - 1);
    vec_free(&reader->visits);
    arena_free(&reader->arena);
}

/* ---- Replies ---- */

static void send_page(struct reader *reader, const Piece__Call *request,
                      const Welford__Reply *reply)
{
    Piece__Call page = call_reply(request, CALL(PAGE));
    page.data.data = must_alloc(welford__reply__get_packed_size(reply));
    page.data.len = welford__reply__pack(reply, page.data.data);
    call_send(reader->switchboard, &page);
    free(page.data.data);
}

/* Returns false, for a visit that is over. */
static bool send_error(struct reader *reader, const Piece__Call *request, struct error *error)
{
    Welford__Error body = WELFORD__ERROR__INIT;
    body.reason = error->reason;
    body.message = error->text;
    Welford__Reply reply = WELFORD__REPLY__INIT;
    reply.body_case = WELFORD__REPLY__BODY_ERROR;
    reply.error = &body;
    send_page(reader, request, &reply);
    return false;
}

/* ---- Calls ---- */

static size_t find_visit(const struct reader *reader, const Piece__Call *call)
{
    size_t place = 0;
    for (; place < reader->visits.count; place++) {
        const Piece__Call *ask = reader->visits.at[place]->ask;
        if (ask->id == call->id && ask->attempt == call->attempt &&
            ask->is_local == call->is_local && ask->from_rank == call->from_rank &&
            ask->generation == call->generation)
            break;
    }
    return place;
}

static void take_more(struct visit *visit, const Piece__Call *more, int64_t now_us)
{
    visit->wants_page = true;
    visit->heard_us = visit->told_us = now_us;
    if (visit->reading && !visit->reading->answer.begun)
        visit->reading->answer.grouping.has_sketches = !more->skip_sketches;
}

void reader_receive(struct reader *reader, Piece__Call *call, int64_t now_us)
{
    size_t place = find_visit(reader, call);
    bool is_known = place < reader->visits.count;
    struct error error;
    if (call->kind == CALL(FETCH)) {
        fetch_serve(reader->vault, call, reader->switchboard);
    } else if (call->kind == CALL(HANG_UP)) {
        if (is_known)
            end_visit(reader, place);
    } else if (is_known) {
        take_more(reader->visits.at[place], call, now_us);
    } else if (call->kind == CALL(MORE)) {
        error_format(&error, REASON(TIMED_OUT),
                     "no page of the answer was read for %d s, or for %d s while other questions "
                     "waited for the keeper",
                     READER_IDLE_MS / 1000, READER_CROWDED_IDLE_MS / 1000);
        send_error(reader, call, &error);
    } else if (reader->visits.count == READER_MAX_QUESTIONS) {
        error_format(&error, REASON(OVERLOADED), "%d questions are already waiting for a keeper",
                     READER_MAX_QUESTIONS);
        send_error(reader, call, &error);
    } else {
        vec_push(&reader->visits,
                 (struct visit *)must_copy(&(struct visit){call, true, now_us, now_us, NULL},
                                           sizeof(struct visit)));
        return;
    }
    message_free(call);
}

/* ---- Steps. Each returns whether the visit goes on. ---- */

static bool begin_reading(struct reader *reader, struct visit *visit, struct snapshot *snapshot)
{
    struct error error;
    visit->reading = must_zalloc(sizeof *visit->reading);
    if (!reading_open(visit->reading, visit->ask, snapshot, reader->vault, &error))
        return send_error(reader, visit->ask, &error);
    Piece__Call decline = call_reply(visit->ask, CALL(DECLINE));
    decline.lacking_ms = visit->ask->insists ? 0 : reading_lacking_ms(visit->reading);
    if (decline.lacking_ms > 0)
        call_send(reader->switchboard, &decline);
    return decline.lacking_ms == 0;
}

static size_t group_bytes(const struct reader *reader)
{
    size_t bytes = 0;
    for (size_t i = 0; i < reader->visits.count; i++)
        if (reader->visits.at[i]->reading)
            bytes += reader->visits.at[i]->reading->answer.groups.bytes;
    return bytes;
}

/* Before its first page, a reading that finds damage can begin again, and then knows of it. */
static bool take_damage(struct reader *reader, struct visit *visit, const struct volume *volume)
{
    if (!visit->reading->has_replied) {
        close_reading(visit);
        return true;
    }
    struct error error;
    error_format(&error, REASON(FAILED),
                 "the archive's file %s turned out to be damaged. Ask again: another keeper will "
                 "answer, or the answer will state the gap",
                 text_escape(text_of(volume->path), (char[512]){0}, 512));
    return send_error(reader, visit->ask, &error);
}

static bool advance(struct reader *reader, struct visit *visit, int64_t now_us)
{
    struct reading *reading = visit->reading;
    Welford__Reply reply = WELFORD__REPLY__INIT;
    struct error error;
    arena_reset(&reader->arena);
    bool is_valid = reading_step(reading, now_us, &reader->arena, &reply, &error);
    const struct volume *damaged = view_find_damage(&reading->view);
    if (damaged)
        return take_damage(reader, visit, damaged);
    if (is_valid && reading->answer.groups.bytes > 0 && group_bytes(reader) > MAX_GROUP_BYTES)
        is_valid =
            error_set(&error, REASON(OVERLOADED),
                      "the groups of open answers fill the %u MiB that a keeper has for them",
                      MAX_GROUP_BYTES >> 20);
    if (!is_valid)
        return send_error(reader, visit->ask, &error);
    if (reply.body_case == WELFORD__REPLY__BODY__NOT_SET)
        return true;
    send_page(reader, visit->ask, &reply);
    reading->has_replied = true;
    visit->wants_page = false;
    visit->heard_us = now_us;
    return !reading->is_done;
}

static bool is_abandoned(const struct reader *reader, const struct visit *visit,
                         const struct snapshot *snapshot, int64_t now_us)
{
    int64_t idle_ms =
        reader->visits.count > READER_MAX_OPEN ? READER_CROWDED_IDLE_MS : READER_IDLE_MS;
    uint64_t generation = snapshot ? epoch_generation(snapshot->epoch) : 0;
    return (!visit->ask->is_local && visit->ask->generation < generation) ||
           (!visit->wants_page && now_us - visit->heard_us >= idle_ms * 1000);
}

static bool may_begin(const struct reader *reader, const struct visit *visit,
                      const struct snapshot *snapshot)
{
    size_t open = 0;
    for (size_t i = 0; i < reader->visits.count; i++)
        open += reader->visits.at[i]->reading != NULL;
    return open < READER_MAX_OPEN && reader->vault->is_listed && snapshot &&
           (visit->ask->is_local ||
            (snapshot->epoch >= visit->ask->epoch && !snapshot->has_no_job));
}

static bool serve(struct reader *reader, struct visit *visit, struct snapshot *snapshot,
                  int64_t now_us)
{
    if (is_abandoned(reader, visit, snapshot, now_us))
        return false;
    /* A disk that hangs in the first listing must let the caller turn elsewhere. */
    if (visit->wants_page && reader->vault->is_listed &&
        now_us - visit->told_us >= CALL_WAIT_MS * INT64_C(1000)) {
        Piece__Call wait = call_reply(visit->ask, CALL(WAIT));
        call_send(reader->switchboard, &wait);
        visit->told_us = now_us;
    }
    if (!visit->reading && may_begin(reader, visit, snapshot) &&
        !begin_reading(reader, visit, snapshot))
        return false;
    return !visit->reading || !visit->wants_page || advance(reader, visit, now_us);
}

int64_t reader_step(struct reader *reader, struct snapshot *snapshot, int64_t now_us)
{
    for (size_t i = 0; i < reader->visits.count;) {
        if (serve(reader, reader->visits.at[i], snapshot, now_us))
            i++;
        else
            end_visit(reader, i);
    }
    if (reader->visits.count == 0) {
        arena_free(&reader->arena);
        return INT64_MAX;
    }
    for (size_t i = 0; i < reader->visits.count; i++) {
        const struct visit *visit = reader->visits.at[i];
        if (visit->reading ? visit->wants_page : may_begin(reader, visit, snapshot))
            return now_us;
    }
    return now_us + (reader->vault->is_listed ? CALL_WAIT_MS * INT64_C(1000) : LISTING_POLL_US);
}

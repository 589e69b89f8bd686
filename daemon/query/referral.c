#include "daemon/query/referral.h"

#include "daemon/query/coverage.h"

/* Once pages have gone out there is no other node to turn to, so silence is borne for longer. */
#define LATER_SILENCE_MS 30000

static void send(struct referral *referral, Piece__Call__Kind kind)
{
    Piece__Call call = PIECE__CALL__INIT;
    call.kind = kind;
    call.id = referral->id;
    referral->attempt += kind == CALL(ASK);
    call.attempt = referral->attempt;
    call.is_local = referral->candidates.at[0].is_local;
    call.generation = epoch_generation(referral->epoch);
    call.from_rank = referral->rank;
    call.to_rank = referral->candidates.at[0].rank;
    call.skip_sketches = referral->skip_sketches;
    if (kind == CALL(ASK)) {
        call.data = text_to_bytes(referral->request);
        call.epoch = referral->epoch;
        call.insists = referral->insists;
        call.repeats = referral->repeats;
    }
    call_send(referral->switchboard, &call);
}

static void request(struct referral *referral, Piece__Call__Kind kind, int64_t now_ms)
{
    referral->is_waiting = true;
    referral->heard_ms = now_ms;
    send(referral, kind);
}

static void ask_first(struct referral *referral, int64_t now_ms)
{
    if (referral->candidates.count == 0 && !referral->insists &&
        (referral->best_lacking_ms > 0 || referral->ends_here)) {
        referral->insists = true;
        vec_push(&referral->candidates, referral->best);
    }
    if (referral->candidates.count > 0)
        request(referral, CALL(ASK), now_ms);
}

static void ask_next(struct referral *referral, int64_t now_ms)
{
    vec_remove(&referral->candidates, 0, 1);
    ask_first(referral, now_ms);
}

static bool can_answer(enum need need, bool is_keeper, bool holds_history)
{
    return need == NEED_NOTHING || (need == NEED_HISTORY ? holds_history : is_keeper);
}

/* Nodes begin with different keepers, to share the work. */
static void list_others(struct referral *referral, const struct snapshot *snapshot)
{
    struct arena arena = {0};
    const Piece__Roster *roster = coverage_read_roster(snapshot, &arena);
    size_t own = referral->candidates.count;
    for (uint32_t rank = 0; rank < roster->n_members; rank++) {
        const Piece__Member *member = roster->members[rank];
        if (rank != snapshot->rank && member->holds_history &&
            can_answer(referral->need, member->keeper, true)) {
            size_t place = own + snapshot->rank % (referral->candidates.count - own + 1);
            vec_insert(&referral->candidates, place, (struct candidate){false, rank});
        }
    }
    arena_free(&arena);
}

void referral_begin(struct referral *referral, uint64_t id, enum need need,
                    const struct snapshot *snapshot, int64_t now_ms)
{
    referral->id = id;
    referral->need = need;
    referral->epoch = snapshot->epoch;
    referral->rank = snapshot->rank;
    referral->best = (struct candidate){true, snapshot->rank};
    referral->best_lacking_ms = 0;
    referral->insists = referral->has_begun = false;
    if (can_answer(need, snapshot->is_keeper, snapshot->holds_history))
        vec_push(&referral->candidates, referral->best);
    if (!snapshot->has_no_job)
        list_others(referral, snapshot);
    ask_first(referral, now_ms);
}

void referral_receive(struct referral *referral, const struct piece *piece, int64_t now_ms)
{
    Piece__Call *call = piece_unpack(piece);
    if (referral->candidates.count == 0 || !referral->is_waiting ||
        call->attempt != referral->attempt) {
        message_free(call);
        return;
    }
    referral->heard_ms = now_ms;
    if (call->kind == CALL(PAGE)) {
        referral->is_waiting = false;
        referral->page = call;
        return;
    }
    if (call->kind == CALL(DECLINE)) {
        if (referral->best_lacking_ms == 0 || call->lacking_ms < referral->best_lacking_ms) {
            referral->best = referral->candidates.at[0];
            referral->best_lacking_ms = call->lacking_ms;
        }
        ask_next(referral, now_ms);
    }
    message_free(call);
}

static bool is_job_over(const struct referral *referral, const struct snapshot *snapshot)
{
    return !referral->candidates.at[0].is_local &&
           (snapshot->has_no_job ||
            epoch_generation(snapshot->epoch) != epoch_generation(referral->epoch));
}

static void watch_silence(struct referral *referral, const struct snapshot *snapshot,
                          int64_t now_ms)
{
    if (is_job_over(referral, snapshot)) {
        referral_end(referral);
        referral_begin(referral, referral->id, referral->need, snapshot, now_ms);
    } else if (now_ms - referral->heard_ms >= CALL_SILENCE_MS) {
        send(referral, CALL(HANG_UP));
        ask_next(referral, now_ms);
    }
}

enum referral_outcome referral_next(struct referral *referral, const struct snapshot *snapshot,
                                    int64_t now_ms, struct arena *arena, Welford__Reply **reply)
{
    if (referral->page) {
        ProtobufCBinaryData data = referral->page->data;
        *reply = arena_unpack(arena, &welford__reply__descriptor, data.data, data.len);
        message_free(referral->page);
        referral->page = NULL;
        referral->has_begun = true;
        return *reply ? REFERRAL_REPLY : REFERRAL_BROKEN;
    }
    if (referral->has_begun) {
        if (!referral->is_waiting)
            request(referral, CALL(MORE), now_ms);
        return is_job_over(referral, snapshot) || now_ms - referral->heard_ms >= LATER_SILENCE_MS
                   ? REFERRAL_BROKEN
                   : REFERRAL_WAITING;
    }
    if (referral->candidates.count > 0)
        watch_silence(referral, snapshot, now_ms);
    return referral->candidates.count > 0 ? REFERRAL_WAITING : REFERRAL_NOBODY;
}

void referral_end(struct referral *referral)
{
    if (referral->candidates.count > 0)
        send(referral, CALL(HANG_UP));
    vec_free(&referral->candidates);
    message_free(referral->page);
    referral->page = NULL;
}

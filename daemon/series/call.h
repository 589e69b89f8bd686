/* Helpers for the Calls of piece.proto. */
#pragma once

#include "daemon/series/piece.h"

#define CALL(kind) PIECE__CALL__KIND__##kind

/* A node that is working on a reply says so this often. */
#define CALL_WAIT_MS 500
/* A caller turns to another node after this much silence. */
#define CALL_SILENCE_MS 3000

static inline bool call_is_for_question(const Piece__Call *call)
{
    return call->kind == CALL(PAGE) || call->kind == CALL(WAIT) || call->kind == CALL(DECLINE);
}

/* A call of that kind, which goes back to where `request` came from. */
static inline Piece__Call call_reply(const Piece__Call *request, Piece__Call__Kind kind)
{
    Piece__Call reply = PIECE__CALL__INIT;
    reply.kind = kind;
    reply.id = request->id;
    reply.attempt = request->attempt;
    reply.is_local = request->is_local;
    reply.generation = request->generation;
    reply.from_rank = request->to_rank;
    reply.to_rank = request->from_rank;
    return reply;
}

/* Sends the calls of code that knows nothing of threads. It takes over the piece. */
struct switchboard {
    void (*send)(void *context, struct piece *call);
    void *context;
};

static inline void call_send(struct switchboard switchboard, const Piece__Call *call)
{
    switchboard.send(switchboard.context, piece_pack(PIECE_CALL, call));
}

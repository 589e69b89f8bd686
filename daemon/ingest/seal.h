/* A worker's sealed delta. It goes to the store's thread, which commits it whole; then the tree
 * takes its series, and the worker takes it back to acknowledge its batches. */
#pragma once

#include "daemon/series/piece.h"

struct session;

/* How far a stream has got. It is committed in the same transaction as the samples. */
struct stream_mark {
    uint64_t stream, batch, refused;
    bool forget;

    /* The worker's own. */
    struct session *session;
    struct tally *refusals;
};

struct seal {
    unsigned worker;
    uint64_t sequence; /* among this worker's seals */
    VEC(char) keys;
    VEC(struct moments) moments;
    VEC(struct stream_mark) marks;
};

/* The seal's series as a Part that points into it. */
static inline Piece__Part seal_part(const struct seal *seal)
{
    Piece__Part part = PIECE__PART__INIT;
    part.keys = (ProtobufCBinaryData){seal->keys.count, (uint8_t *)seal->keys.at};
    part.n_moments = seal->moments.count * MOMENTS_DOUBLES;
    part.moments = (double *)seal->moments.at;
    return part;
}

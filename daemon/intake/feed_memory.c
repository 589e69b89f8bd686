#include "daemon/intake/feed_memory.h"

uint64_t feed_secret[3];

struct piece *feed_memory_opening(const struct feed_memory *memory)
{
    Piece__Feed opening = PIECE__FEED__INIT;
    opening.secret = feed_secret;
    opening.n_secret = LENGTH(feed_secret);
    opening.began_unix_seconds = memory->totals.began_unix_seconds;
    return piece_pack(PIECE_FEED, &opening);
}

void feed_memory_restore(struct feed_memory *memory, const struct piece *piece)
{
    if (piece->kind == PIECE_TOTALS) {
        totals_decode(&memory->totals, piece);
        return;
    }
    void *message = piece_unpack(piece);
    if (piece->kind == PIECE_POINTS) {
        const Piece__Points *points = message;
        for (size_t i = 0; i < points->n_hashes; i++)
            repeats_restore(&memory->repeats, points->hashes[i], (int32_t)points->delete_count);
    } else {
        const Piece__Feed *opening = message;
        memcpy(feed_secret, opening->secret, sizeof feed_secret);
        memory->totals.began_unix_seconds = opening->began_unix_seconds;
    }
    message_free(message);
}

void feed_memory_free(struct feed_memory *memory)
{
    totals_free(&memory->totals);
    repeats_free(&memory->repeats);
}

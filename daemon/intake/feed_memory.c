#include "daemon/intake/feed_memory.h"

#include <math.h>

uint64_t feed_secret[3];

struct piece *feed_memory_opening(const struct feed_memory *memory)
{
    Piece__Feed opening = PIECE__FEED__INIT;
    opening.secret = feed_secret;
    opening.n_secret = LENGTH(feed_secret);
    opening.began_unix_seconds = memory->totals.began_unix_seconds;
    return piece_pack(PIECE_FEED, &opening);
}

/* No delivery of this process has the number 0. */
static void restore_points(struct feed_memory *memory, const Piece__Points *points)
{
    bool *is_repeat = must_alloc(points->n_hashes * sizeof *is_repeat);
    struct dated_hashes hashes = {points->hashes, points->n_hashes, -INFINITY, INFINITY,
                                  points->delete_count};
    repeats_find(&memory->repeats, hashes, 0, REPEATS_NO_TIME, is_repeat, NULL);
    free(is_repeat);
}

void feed_memory_restore(struct feed_memory *memory, const struct piece *piece)
{
    if (piece->kind == PIECE_TOTALS) {
        totals_decode(&memory->totals, piece);
        return;
    }
    void *message = piece_unpack(piece);
    if (piece->kind == PIECE_POINTS) {
        restore_points(memory, message);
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

/* What the tests of the pure modules share. */
#pragma once

#include <stdio.h>

#include "daemon/intake/feed.h"
#include "daemon/replica/replica.h"
#include "tests/unit/unit.h"

static inline int set_index_secret(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof index_secret; i++)
        index_secret[i] = (uint8_t)random_next(&seed);
    for (size_t i = 0; i < LENGTH(feed_secret); i++)
        feed_secret[i] = random_next(&seed);
    return 0;
}

/* They sort as their numbers do. */
static inline struct key *numbered_key(uint32_t number)
{
    char name[16];
    snprintf(name, sizeof name, "k%07u", number);
    return key_place(must_alloc(key_bytes(text_of(name))), text_of(name), number);
}

/* A Part with one sample, under `key` or, if that is NULL, under `id`. */
static inline struct piece *sample_piece(const char *key, uint32_t id, double value,
                                         int64_t time_ms)
{
    struct moments moments = moments_of_sample(value, 1);
    moments.last_us = (double)time_ms * 1000;
    Piece__Part part = PIECE__PART__INIT;
    part.from_ms = time_ms;
    part.to_ms = time_ms + 1;
    part.n_ids = !key;
    part.ids = &id;
    part.keys = (ProtobufCBinaryData){key ? strlen(key) + 1 : 0, (uint8_t *)key};
    part.n_moments = MOMENTS_DOUBLES;
    part.moments = (double *)&moments;
    return piece_pack(PIECE_PART, &part);
}

/* At the time of the replica's epoch. */
static inline void apply_sample(struct replica *replica, const char *key, uint32_t id, double value)
{
    struct piece *piece = sample_piece(key, id, value, replica->working.clock_ms);
    replica_apply(replica, piece);
    piece_release(piece);
}

static inline void apply_removal(struct replica *replica, uint32_t id)
{
    Piece__Removed removed = PIECE__REMOVED__INIT;
    removed.n_ids = 1;
    removed.ids = &id;
    struct piece *piece = piece_pack(PIECE_REMOVED, &removed);
    replica_apply(replica, piece);
    piece_release(piece);
}

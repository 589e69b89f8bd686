/* The moments of some series, in chunks of about a piece each. Whoever reads them frees each chunk
 * in turn, so the next step of a round reuses that memory, and a large delta is never held twice.
 */
#pragma once

#include "daemon/series/piece.h"

#define CHUNK_SERIES (PIECE_TARGET_BYTES / sizeof(struct moments))

/* It has ids or keys, never both. */
struct chunk {
    VEC(uint32_t) ids;
    VEC(char) keys;
    VEC(struct moments) moments;
};

/* All zero is empty. */
struct chunks {
    struct chunk *at;
    size_t count, capacity;
};

static inline size_t chunk_bytes(const struct chunk *chunk)
{
    return chunk->keys.count + chunk->moments.count * sizeof(struct moments);
}

/* A list takes one of these two alone. The caller fills the moments. */
struct moments *chunks_add_id(struct chunks *chunks, uint32_t id);
struct moments *chunks_add_key(struct chunks *chunks, struct text key);

/* The series added so far by id. Every chunk of those but the last is full. */
static inline size_t chunks_count_ids(const struct chunks *chunks)
{
    size_t last = chunks->count - 1;
    return chunks->count ? last * CHUNK_SERIES + chunks->at[last].ids.count : 0;
}

static inline struct moments *chunks_moments(const struct chunks *chunks, size_t place)
{
    return &chunks->at[place / CHUNK_SERIES].moments.at[place % CHUNK_SERIES];
}

/* Moves the last series by id to `place`, and returns its id. */
uint32_t chunks_remove_id(struct chunks *chunks, size_t place);

/* A Part that points into the chunk, for samples of that span. */
Piece__Part chunk_part(const struct chunk *chunk, struct time_span span);

void chunk_free(struct chunk *chunk);
void chunks_free(struct chunks *chunks);

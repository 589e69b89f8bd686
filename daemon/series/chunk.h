/* Lists of series' moments and sketches, cut into chunks of about 256 KiB (PIECE_TARGET_BYTES).
 *
 * Seals and deltas are made of chunks, pieces have the same size, and all threads share one heap.
 * Each step from seal to delta to piece frees a chunk as soon as it has read it, and its own output
 * reuses that memory. So a round holds its changes once, beside the pages that the new snapshot
 * replaces, and not once for each step. */
#pragma once

#include "daemon/series/piece.h"
#include "daemon/series/sketch_column.h"

#define CHUNK_SERIES (PIECE_TARGET_BYTES / sizeof(struct moments))

/* A chunk of a list names its series by `ids` or by `keys`, never both. Each key ends in a NUL. */
struct chunk {
    VEC(uint32_t) ids;
    VEC(char) keys;
    VEC(struct moments) moments;
    struct sketch_column sketches;
};

/* All zero is empty. */
struct chunks {
    struct chunk *at;
    size_t count, capacity;
};

static inline size_t chunk_bytes(const struct chunk *chunk)
{
    return chunk->keys.count + chunk->moments.count * sizeof(struct moments) +
           chunk->sketches.bytes.count;
}

/* Each appends a series, and returns its moments for the caller to fill. One list must use only one
 * of the two. */
struct moments *chunks_add_id(struct chunks *chunks, uint32_t id, struct text sketch);
struct moments *chunks_add_key(struct chunks *chunks, struct text key, struct text sketch);

/* The next three take a list by id with no sketches. All its chunks but the last are full. */
static inline size_t chunks_count_ids(const struct chunks *chunks)
{
    size_t last = chunks->count - 1;
    return chunks->count ? last * CHUNK_SERIES + chunks->at[last].ids.count : 0;
}

static inline struct moments *chunks_moments(const struct chunks *chunks, size_t place)
{
    return &chunks->at[place / CHUNK_SERIES].moments.at[place % CHUNK_SERIES];
}

/* Removes the series at `place`, by moving the last series there. Returns the id of that one. */
uint32_t chunks_remove_id(struct chunks *chunks, size_t place);

/* A Part that points into the chunk, for samples of that span. */
Piece__Part chunk_part(const struct chunk *chunk, struct time_span span);

/* Appends a Part for each chunk to `out`, and frees the chunks as it goes. */
void chunks_encode(struct chunks *chunks, struct time_span span, struct pieces *out);

void chunk_free(struct chunk *chunk);
void chunks_free(struct chunks *chunks);

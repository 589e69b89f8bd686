#include "daemon/series/chunk.h"

static struct chunk *chunk_to_append_to(struct chunks *chunks, struct text sketch)
{
    if (chunks->count == 0 ||
        chunk_bytes(&chunks->at[chunks->count - 1]) + sizeof(struct moments) + sketch.size >
            PIECE_TARGET_BYTES) {
        struct chunk fresh = {0};
        if (chunks->count > 0) /* more are likely to follow, and growing would copy them */
            vec_reserve(&fresh.moments, chunks->at[chunks->count - 1].moments.count);
        vec_push(chunks, fresh);
    }
    struct chunk *chunk = &chunks->at[chunks->count - 1];
    vec_reserve(&chunk->moments, chunk->moments.count + 1);
    sketch_column_add(&chunk->sketches, chunk->moments.count, sketch);
    return chunk;
}

struct moments *chunks_add_id(struct chunks *chunks, uint32_t id, struct text sketch)
{
    struct chunk *chunk = chunk_to_append_to(chunks, sketch);
    vec_reserve(&chunk->ids, chunk->moments.capacity);
    chunk->ids.at[chunk->ids.count++] = id;
    return &chunk->moments.at[chunk->moments.count++];
}

struct moments *chunks_add_key(struct chunks *chunks, struct text key, struct text sketch)
{
    struct chunk *chunk = chunk_to_append_to(chunks, sketch);
    vec_append(&chunk->keys, key.data, key.size);
    vec_push(&chunk->keys, '\0');
    return &chunk->moments.at[chunk->moments.count++];
}

uint32_t chunks_remove_id(struct chunks *chunks, size_t place)
{
    struct chunk *last = &chunks->at[chunks->count - 1];
    uint32_t id = last->ids.at[--last->ids.count];
    chunks->at[place / CHUNK_SERIES].ids.at[place % CHUNK_SERIES] = id;
    *chunks_moments(chunks, place) = last->moments.at[--last->moments.count];
    if (last->ids.count == 0)
        chunk_free(&chunks->at[--chunks->count]);
    return id;
}

Piece__Part chunk_part(const struct chunk *chunk, struct time_span span)
{
    Piece__Part part = PIECE__PART__INIT;
    part.from_ms = span.from_ms;
    part.to_ms = span.to_ms;
    part.n_ids = chunk->ids.count;
    part.ids = chunk->ids.at;
    part.keys = (ProtobufCBinaryData){chunk->keys.count, (uint8_t *)chunk->keys.at};
    part.n_moments = chunk->moments.count * MOMENTS_DOUBLES;
    part.moments = (double *)chunk->moments.at;
    SKETCH_COLUMN_LEND(&chunk->sketches, &part);
    return part;
}

void chunks_encode(struct chunks *chunks, struct time_span span, struct pieces *out)
{
    for (size_t i = 0; i < chunks->count; i++) {
        Piece__Part part = chunk_part(&chunks->at[i], span);
        vec_push(out, piece_pack(PIECE_PART, &part));
        chunk_free(&chunks->at[i]);
    }
    vec_free(chunks);
}

void chunk_free(struct chunk *chunk)
{
    vec_free(&chunk->ids);
    vec_free(&chunk->keys);
    vec_free(&chunk->moments);
    sketch_column_free(&chunk->sketches);
}

void chunks_free(struct chunks *chunks)
{
    for (size_t i = 0; i < chunks->count; i++)
        chunk_free(&chunks->at[i]);
    vec_free(chunks);
}

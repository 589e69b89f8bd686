#include "daemon/intake/changes.h"

struct moments *changes_add_id(struct changes *changes, struct snapshot *snapshot, uint32_t id,
                               struct text sketch)
{
    if (!changes->snapshot)
        changes->snapshot = snapshot_hold(snapshot);
    changes->count++;
    return chunks_add_id(&changes->by_id, id, sketch);
}

struct moments *changes_add_key(struct changes *changes, struct text key, struct text sketch)
{
    changes->count++;
    return chunks_add_key(&changes->by_key, key, sketch);
}

void changes_add_keys_of(struct changes *changes, const struct delta *delta)
{
    for (size_t i = 0; i < delta->keys.count; i++)
        *changes_add_key(changes, key_view(delta->keys.at[i]), delta_sketch(&delta->by_key, i)) =
            *chunks_moments(&delta->by_key.chunks, i);
}

const struct moments *changes_next(struct changes_cursor *cursor, struct text *key)
{
    const struct changes *changes = cursor->changes;
    if (cursor->done == changes->count)
        return NULL;
    size_t id_chunks = changes->by_id.count;
    const struct chunk *chunk = cursor->chunk < id_chunks
                                    ? &changes->by_id.at[cursor->chunk]
                                    : &changes->by_key.at[cursor->chunk - id_chunks];
    size_t place = cursor->place;
    if (place == 0) {
        cursor->keys = chunk->keys.at;
        cursor->sketches = sketch_column_read(&chunk->sketches);
    }
    *key = chunk->ids.count ? key_view(snapshot_key(changes->snapshot, chunk->ids.at[place]))
                            : keys_next(&cursor->keys);
    cursor->sketch = sketch_reader_next(&cursor->sketches);
    cursor->done++;
    if (++cursor->place == chunk->moments.count) {
        cursor->chunk++;
        cursor->place = 0;
    }
    return &chunk->moments.at[place];
}

struct piece *changes_pack(struct changes_cursor *cursor)
{
    const struct changes *changes = cursor->changes;
    if (cursor->earlier_done < changes->earlier.count)
        return piece_hold(changes->earlier.at[cursor->earlier_done++]);
    if (cursor->done == changes->count)
        return NULL;
    struct chunk chunk = {0};
    vec_reserve(&chunk.moments, size_min(changes->count - cursor->done, CHUNK_SERIES));
    struct text key;
    const struct moments *moments;
    while (chunk_bytes(&chunk) < PIECE_TARGET_BYTES && (moments = changes_next(cursor, &key))) {
        vec_append(&chunk.keys, key.data, key.size + 1);
        sketch_column_add(&chunk.sketches, chunk.moments.count, cursor->sketch);
        vec_push(&chunk.moments, *moments);
    }
    Piece__Part part = chunk_part(&chunk, changes->span);
    struct piece *piece = piece_pack(PIECE_PART, &part);
    chunk_free(&chunk);
    return piece;
}

/* Moves a chunk whose ids date from before a removal, so that an id may now be free or another
 * series'. Such a series goes by its key. Comparing the keys' addresses is enough: the snapshot
 * keeps its keys alive, so no other key can have the same address. */
static void move_outdated(const struct snapshot *snapshot, const struct chunk *chunk,
                          struct delta *delta, const struct replica *replica)
{
    struct sketch_reader sketches = sketch_column_read(&chunk->sketches);
    for (size_t i = 0; i < chunk->ids.count; i++) {
        const struct key *key = snapshot_key(snapshot, chunk->ids.at[i]);
        struct text text = key_view(key), sketch = sketch_reader_next(&sketches);
        bool keeps_id = snapshot_key(&replica->working, key->id) == key;
        uint32_t id = keeps_id ? key->id : index_find(&replica->index, text, index_hash(text));
        if (id == NO_ID)
            delta_add_key(delta, text, &chunk->moments.at[i], sketch);
        else
            delta_add_id(delta, id, &chunk->moments.at[i], sketch);
    }
}

static void move_chunk(struct chunk *chunk, struct delta *delta, const struct replica *replica)
{
    Piece__Part part = chunk_part(chunk, delta->span);
    delta_add(delta, &part, &replica->index);
}

static void move_own(struct changes *changes, struct delta *delta, const struct replica *replica)
{
    for (size_t i = 0; i < changes->by_id.count; i++) {
        if (changes->snapshot->removals == replica->working.removals)
            move_chunk(&changes->by_id.at[i], delta, replica);
        else
            move_outdated(changes->snapshot, &changes->by_id.at[i], delta, replica);
        chunk_free(&changes->by_id.at[i]);
    }
    for (size_t i = 0; i < changes->by_key.count; i++) {
        move_chunk(&changes->by_key.at[i], delta, replica);
        chunk_free(&changes->by_key.at[i]);
    }
}

/* The size of the moments and sketches, without `earlier`. */
static size_t own_bytes(const struct changes *changes)
{
    size_t bytes = changes->count * sizeof(struct moments);
    for (size_t i = 0; i < changes->by_id.count; i++)
        bytes += changes->by_id.at[i].sketches.bytes.count;
    for (size_t i = 0; i < changes->by_key.count; i++)
        bytes += changes->by_key.at[i].sketches.bytes.count;
    return bytes;
}

size_t changes_move(struct changes *changes, struct backlog *backlog, const struct replica *replica)
{
    const struct grid *grid = &replica->working.history.grid;
    size_t bytes = own_bytes(changes);
    for (size_t i = 0; i < changes->earlier.count; i++) {
        Piece__Part *part = piece_unpack(changes->earlier.at[i]);
        backlog_add(backlog, grid, part, &replica->index);
        bytes += part->n_moments * sizeof(double) + part->sketches.len;
        message_free(part);
    }
    if (changes->count > 0)
        move_own(changes, backlog_delta(backlog, grid, changes->span), replica);
    changes_free(changes);
    return bytes;
}

void changes_encode(struct changes *changes, struct pieces *out)
{
    struct changes_cursor cursor = {.changes = changes};
    for (struct piece *part; (part = changes_pack(&cursor));)
        vec_push(out, part);
    changes_free(changes);
}

size_t changes_bytes(const struct changes *changes)
{
    size_t bytes = own_bytes(changes);
    for (size_t i = 0; i < changes->by_key.count; i++)
        bytes += changes->by_key.at[i].keys.count;
    for (size_t i = 0; i < changes->earlier.count; i++)
        bytes += changes->earlier.at[i]->size;
    return bytes;
}

void changes_free(struct changes *changes)
{
    chunks_free(&changes->by_id);
    chunks_free(&changes->by_key);
    pieces_release(&changes->earlier);
    snapshot_release(changes->snapshot);
    *changes = (struct changes){0};
}

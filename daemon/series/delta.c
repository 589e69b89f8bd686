#include "daemon/series/delta.h"

#define LOOKAHEAD 16

/* ---- Lists ---- */

/* A sketch keeps its memory even if a new head makes it small, or the arena would grow for ever. */
static void combine_in_arena(struct arena *arena, struct sketch *into, struct text newer)
{
    if (sketch_append_in_place(into, newer))
        return;
    char out[SKETCH_MAX_BYTES];
    struct text both = sketch_merge(sketch_view(into), newer, out);
    bool fits = both.size <= sketch_capacity(into);
    size_t capacity = fits ? sketch_capacity(into) : sketch_doubled_capacity(both.size);
    *into = sketch_place(both, fits ? into->large : arena_alloc(arena, capacity), capacity);
}

static inline void list_combine(struct delta_list *list, size_t place,
                                const struct moments *moments, struct text sketch)
{
    moments_combine(chunks_moments(&list->chunks, place), moments);
    if (sketch.size == 0)
        return;
    vec_extend(&list->sketches, place + 1);
    list->sketch_bytes -= delta_sketch(list, place).size;
    combine_in_arena(&list->arena, &list->sketches.at[place], sketch);
    list->sketch_bytes += delta_sketch(list, place).size;
}

static void list_drop_sketch(struct delta_list *list, size_t place)
{
    list->sketch_bytes -= delta_sketch(list, place).size;
    if (place < list->sketches.count)
        list->sketches.at[place] = (struct sketch){0};
}

static size_t list_sketch_memory(const struct delta_list *list)
{
    return list->sketches.count * sizeof(struct sketch) + list->arena.total;
}

static void list_free(struct delta_list *list)
{
    for (size_t i = 0; i < list->chunks.count; i++)
        chunk_free(&list->chunks.at[i]);
    vec_free(&list->chunks);
    vec_free(&list->sketches);
    arena_free(&list->arena);
    list->sketch_bytes = 0;
}

/* ---- Adding ---- */

static size_t place_of_id(struct delta *delta, uint32_t id)
{
    uint32_t *place = places_at(&delta->places, id, delta_count_ids(delta));
    if (*place == 0) {
        *chunks_add_id(&delta->by_id.chunks, id, NO_SKETCH) = MOMENTS_EMPTY;
        *place = (uint32_t)delta_count_ids(delta);
    }
    return *place - 1;
}

static size_t place_of_key(struct delta *delta, struct text text, uint32_t hash)
{
    uint32_t at = index_find(&delta->index, text, hash);
    if (at == NO_ID) {
        at = (uint32_t)delta->keys.count;
        vec_push(&delta->keys, key_place(must_alloc(key_bytes(text)), text, at));
        delta->key_bytes += key_bytes(text);
        *chunks_add_id(&delta->by_key.chunks, NO_ID, NO_SKETCH) = MOMENTS_EMPTY;
        index_insert(&delta->index, delta->keys.at[at], hash);
    }
    return at;
}

void delta_add_id(struct delta *delta, uint32_t id, const struct moments *moments,
                  struct text sketch)
{
    list_combine(&delta->by_id, place_of_id(delta, id), moments, sketch);
}

void delta_add_key(struct delta *delta, struct text key, const struct moments *moments,
                   struct text sketch)
{
    list_combine(&delta->by_key, place_of_key(delta, key, index_hash(key)), moments, sketch);
}

PREFETCHER prefetch_id(const struct delta *delta, uint32_t id)
{
    if (id < delta->places.by_id.count && delta->places.by_id.at[id]) {
        const struct moments *moments =
            chunks_moments(&delta->by_id.chunks, delta->places.by_id.at[id] - 1);
        __builtin_prefetch(moments);
        __builtin_prefetch(&moments->weight_excess);
    }
}

static void add_keys(struct delta *delta, const char *keys, const struct moments *moments,
                     struct sketch_reader sketches, size_t count, const struct index *replica)
{
    for (size_t done = 0; done < count; done += LOOKAHEAD) {
        size_t group = size_min(count - done, LOOKAHEAD);
        struct text texts[LOOKAHEAD];
        uint32_t hashes[LOOKAHEAD];
        for (size_t i = 0; i < group; i++) {
            texts[i] = keys_next(&keys);
            hashes[i] = index_hash(texts[i]);
            index_prefetch_entry(replica, hashes[i]);
        }
        for (size_t i = 0; i < group; i++)
            prefetch_id(delta, index_prefetch_key(replica, hashes[i]));
        for (size_t i = 0; i < group; i++) {
            uint32_t id = index_find(replica, texts[i], hashes[i]);
            struct text sketch = sketch_reader_next(&sketches);
            if (id == NO_ID)
                list_combine(&delta->by_key, place_of_key(delta, texts[i], hashes[i]),
                             &moments[done + i], sketch);
            else
                delta_add_id(delta, id, &moments[done + i], sketch);
        }
    }
}

void delta_add(struct delta *delta, const Piece__Part *part, const struct index *replica)
{
    const struct moments *moments = moments_column(part->moments);
    struct sketch_reader sketches = SKETCH_READER_OF(part);
    for (size_t i = 0; i < part->n_ids; i++) {
        if (i + LOOKAHEAD < part->n_ids)
            prefetch_id(delta, part->ids[i + LOOKAHEAD]);
        delta_add_id(delta, part->ids[i], &moments[i], sketch_reader_next(&sketches));
    }
    if (part->keys.len)
        add_keys(delta, (const char *)part->keys.data, moments + part->n_ids, sketches,
                 part_series_count(part) - part->n_ids, replica);
}

void delta_merge(struct delta *delta, struct delta *newer)
{
    delta->span = span_union(delta->span, newer->span);
    for (size_t at = 0; at < newer->by_id.chunks.count; at++) {
        const struct chunk *chunk = &newer->by_id.chunks.at[at];
        for (size_t i = 0; i < chunk->ids.count; i++) {
            if (i + LOOKAHEAD < chunk->ids.count)
                prefetch_id(delta, chunk->ids.at[i + LOOKAHEAD]);
            delta_add_id(delta, chunk->ids.at[i], &chunk->moments.at[i],
                         delta_sketch(&newer->by_id, at * CHUNK_SERIES + i));
        }
        chunk_free(&newer->by_id.chunks.at[at]);
    }
    for (size_t i = 0; i < newer->keys.count; i++)
        delta_add_key(delta, key_view(newer->keys.at[i]), chunks_moments(&newer->by_key.chunks, i),
                      delta_sketch(&newer->by_key, i));
    delta_free(newer);
}

/* ---- Between keys and ids ---- */

void delta_resolve(struct delta *delta, const struct index *replica)
{
    for (size_t i = 0; i < delta->keys.count; i++) {
        struct text text = key_view(delta->keys.at[i]);
        uint32_t id = index_find(replica, text, index_hash(text));
        if (id == NO_ID)
            continue;
        /* The key's samples are the older, which decides `last` between equal times. */
        size_t place = place_of_id(delta, id);
        struct moments *older = chunks_moments(&delta->by_key.chunks, i);
        struct moments *target = chunks_moments(&delta->by_id.chunks, place), newer = *target;
        *target = *older;
        *older = MOMENTS_EMPTY;
        list_combine(&delta->by_id, place, &newer, delta_sketch(&delta->by_key, i));
        list_drop_sketch(&delta->by_key, i);
    }
}

void delta_unresolve(struct delta *delta, const struct key *key)
{
    uint32_t place = places_get(&delta->places, key->id);
    if (place == 0)
        return;
    struct delta_list *list = &delta->by_id;
    uint32_t at = place - 1;
    delta_add_key(delta, key_view(key), chunks_moments(&list->chunks, at), delta_sketch(list, at));
    list_drop_sketch(list, at);
    if (list->sketches.count == delta_count_ids(delta))
        list->sketches.at[at] = list->sketches.at[--list->sketches.count];
    uint32_t moved = chunks_remove_id(&list->chunks, at);
    *places_at(&delta->places, moved, delta_count_ids(delta)) = place;
    *places_at(&delta->places, key->id, delta_count_ids(delta)) = 0;
}

/* ---- Encoding ---- */

/* Packs one chunk of series by id. Their sketches can make that several Parts. */
static void pack_chunk(const struct delta *delta, size_t at, struct pieces *out)
{
    const struct chunk *chunk = &delta->by_id.chunks.at[at];
    for (size_t first = 0, count; first < chunk->ids.count; first += count) {
        struct sketch_column sketches = {0};
        for (count = 0; first + count < chunk->ids.count; count++) {
            struct text sketch = delta_sketch(&delta->by_id, at * CHUNK_SERIES + first + count);
            if ((count + 1) * sizeof(struct moments) + sketches.bytes.count + sketch.size >
                PIECE_TARGET_BYTES)
                break;
            sketch_column_add(&sketches, count, sketch);
        }
        Piece__Part part = chunk_part(chunk, delta->span);
        part.ids += first;
        part.n_ids = count;
        part.moments += first * MOMENTS_DOUBLES;
        part.n_moments = count * MOMENTS_DOUBLES;
        SKETCH_COLUMN_LEND(&sketches, &part);
        vec_push(out, piece_pack(PIECE_PART, &part));
        sketch_column_free(&sketches);
    }
}

void delta_copy_ids(const struct delta *delta, struct pieces *out)
{
    for (size_t at = 0; at < delta->by_id.chunks.count; at++)
        pack_chunk(delta, at, out);
}

/* Frees the delta's series by key, and returns those that still have samples as chunks with keys.
 * delta_resolve leaves the others empty. */
static struct chunks take_keys(struct delta *delta)
{
    struct chunks keyed = {0};
    index_free(&delta->index);
    for (size_t i = 0; i < delta->keys.count; i++) {
        const struct moments *moments = chunks_moments(&delta->by_key.chunks, i);
        if (!moments_are_empty(moments))
            *chunks_add_key(&keyed, key_view(delta->keys.at[i]), delta_sketch(&delta->by_key, i)) =
                *moments;
        free(delta->keys.at[i]);
        if ((i + 1) % CHUNK_SERIES == 0)
            chunk_free(&delta->by_key.chunks.at[i / CHUNK_SERIES]);
    }
    list_free(&delta->by_key);
    vec_free(&delta->keys);
    delta->key_bytes = 0;
    return keyed;
}

void delta_encode(struct delta *delta, struct pieces *out)
{
    for (size_t at = 0; at < delta->by_id.chunks.count; at++) {
        const struct chunk *chunk = &delta->by_id.chunks.at[at];
        places_clear(&delta->places, chunk->ids.at, chunk->ids.count);
        pack_chunk(delta, at, out);
        chunk_free(&delta->by_id.chunks.at[at]);
    }
    list_free(&delta->by_id);
    struct chunks keyed = take_keys(delta);
    chunks_encode(&keyed, delta->span, out);
}

size_t delta_memory(const struct delta *delta)
{
    return delta_count_ids(delta) * (sizeof(struct moments) + 2 * sizeof(uint32_t)) +
           delta->keys.count * (sizeof(struct moments) + 3 * sizeof(struct index_entry)) +
           delta->key_bytes + list_sketch_memory(&delta->by_id) +
           list_sketch_memory(&delta->by_key);
}

void delta_free(struct delta *delta)
{
    for (size_t i = 0; i < delta->keys.count; i++)
        free(delta->keys.at[i]);
    vec_free(&delta->keys);
    delta->key_bytes = 0;
    index_free(&delta->index);
    list_free(&delta->by_key);
    list_free(&delta->by_id);
    places_free(&delta->places);
}

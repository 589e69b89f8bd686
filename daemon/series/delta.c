#include "daemon/series/delta.h"

#define LOOKAHEAD 16

static struct moments *moments_by_id(struct delta *delta, uint32_t id)
{
    vec_extend(&delta->positions, (size_t)id + 1);
    if (delta->positions.at[id] == 0) {
        *chunks_add_id(&delta->by_id, id) = MOMENTS_EMPTY;
        delta->positions.at[id] = (uint32_t)chunks_count_ids(&delta->by_id);
    }
    return chunks_moments(&delta->by_id, delta->positions.at[id] - 1);
}

static struct moments *moments_by_key(struct delta *delta, struct text text, uint32_t hash)
{
    uint32_t at = index_find(&delta->index, text, hash);
    if (at == NO_ID) {
        at = (uint32_t)delta->keys.count;
        vec_push(&delta->keys, key_place(must_alloc(key_bytes(text)), text, at));
        *chunks_add_id(&delta->by_key, NO_ID) = MOMENTS_EMPTY;
        index_insert(&delta->index, delta->keys.at[at], hash);
    }
    return chunks_moments(&delta->by_key, at);
}

struct moments *delta_find_key(struct delta *delta, struct text key)
{
    return moments_by_key(delta, key, index_hash(key));
}

static void prefetch_id(const struct delta *delta, uint32_t id)
{
    if (id < delta->positions.count && delta->positions.at[id]) {
        const struct moments *moments = chunks_moments(&delta->by_id, delta->positions.at[id] - 1);
        __builtin_prefetch(moments);
        __builtin_prefetch(&moments->weight_excess);
    }
}

static void add_keys(struct delta *delta, const char *keys, const struct moments *moments,
                     size_t count, const struct index *replica)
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
            moments_combine(id == NO_ID ? moments_by_key(delta, texts[i], hashes[i])
                                        : moments_by_id(delta, id),
                            &moments[done + i]);
        }
    }
}

void delta_add(struct delta *delta, const Piece__Part *part, const struct index *replica)
{
    const struct moments *moments = moments_column(part->moments);
    for (size_t i = 0; i < part->n_ids; i++) {
        if (i + LOOKAHEAD < part->n_ids)
            prefetch_id(delta, part->ids[i + LOOKAHEAD]);
        moments_combine(moments_by_id(delta, part->ids[i]), &moments[i]);
    }
    if (part->keys.len)
        add_keys(delta, (const char *)part->keys.data, moments + part->n_ids,
                 part_series_count(part) - part->n_ids, replica);
}

void delta_merge(struct delta *delta, struct delta *newer)
{
    delta->span = span_union(delta->span, newer->span);
    for (size_t i = 0; i < newer->by_id.count; i++) {
        Piece__Part part = chunk_part(&newer->by_id.at[i], newer->span);
        delta_add(delta, &part, NULL);
        chunk_free(&newer->by_id.at[i]);
    }
    for (size_t i = 0; i < newer->keys.count; i++)
        moments_combine(delta_find_key(delta, key_view(newer->keys.at[i])),
                        chunks_moments(&newer->by_key, i));
    delta_free(newer);
}

void delta_resolve(struct delta *delta, const struct index *replica)
{
    for (size_t i = 0; i < delta->keys.count; i++) {
        struct text text = key_view(delta->keys.at[i]);
        uint32_t id = index_find(replica, text, index_hash(text));
        if (id == NO_ID)
            continue;
        struct moments *older = chunks_moments(&delta->by_key, i);
        struct moments *newer = moments_by_id(delta, id);
        moments_combine(older, newer);
        *newer = *older;
        *older = MOMENTS_EMPTY;
    }
}

void delta_unresolve(struct delta *delta, const struct key *key)
{
    if (key->id >= delta->positions.count || delta->positions.at[key->id] == 0)
        return;
    uint32_t at = delta->positions.at[key->id] - 1;
    moments_combine(delta_find_key(delta, key_view(key)), chunks_moments(&delta->by_id, at));
    delta->positions.at[chunks_remove_id(&delta->by_id, at)] = at + 1;
    delta->positions.at[key->id] = 0;
}

static void encode(struct chunks *chunks, struct time_span span, struct pieces *out)
{
    for (size_t i = 0; i < chunks->count; i++) {
        Piece__Part part = chunk_part(&chunks->at[i], span);
        vec_push(out, piece_pack(PIECE_PART, &part));
        chunk_free(&chunks->at[i]);
    }
    vec_free(chunks);
}

/* Frees the delta's series by key, and returns those that still have samples as chunks with keys.
 * delta_resolve leaves the others empty. */
static struct chunks take_keys(struct delta *delta)
{
    struct chunks keyed = {0};
    index_free(&delta->index);
    for (size_t i = 0; i < delta->keys.count; i++) {
        const struct moments *moments = chunks_moments(&delta->by_key, i);
        if (!moments_are_empty(moments))
            *chunks_add_key(&keyed, key_view(delta->keys.at[i])) = *moments;
        free(delta->keys.at[i]);
        if ((i + 1) % CHUNK_SERIES == 0)
            chunk_free(&delta->by_key.at[i / CHUNK_SERIES]);
    }
    chunks_free(&delta->by_key);
    vec_free(&delta->keys);
    return keyed;
}

void delta_encode(struct delta *delta, struct pieces *out)
{
    /* Only the used entries of `positions` are cleared, and the table stays, so that a round costs
     * in proportion to the change and not to the number of series. */
    for (size_t i = 0; i < delta->by_id.count; i++)
        for (size_t place = 0; place < delta->by_id.at[i].ids.count; place++)
            delta->positions.at[delta->by_id.at[i].ids.at[place]] = 0;
    encode(&delta->by_id, delta->span, out);
    struct chunks keyed = take_keys(delta);
    encode(&keyed, delta->span, out);
}

void delta_free(struct delta *delta)
{
    for (size_t i = 0; i < delta->keys.count; i++)
        free(delta->keys.at[i]);
    vec_free(&delta->keys);
    index_free(&delta->index);
    chunks_free(&delta->by_key);
    chunks_free(&delta->by_id);
    vec_free(&delta->positions);
}

#include "daemon/series/delta.h"

#define LOOKAHEAD 16

static struct moments *moments_by_id(struct delta *delta, uint32_t id)
{
    vec_extend(&delta->positions, (size_t)id + 1);
    if (delta->positions.at[id] == 0) {
        vec_push(&delta->ids, id);
        vec_push(&delta->by_id, MOMENTS_EMPTY);
        delta->positions.at[id] = (uint32_t)delta->ids.count;
    }
    return &delta->by_id.at[delta->positions.at[id] - 1];
}

static struct moments *moments_by_key(struct delta *delta, struct text text, uint32_t hash)
{
    uint32_t at = index_find(&delta->index, text, hash);
    if (at == NO_ID) {
        at = (uint32_t)delta->keys.count;
        vec_push(&delta->keys, key_place(must_alloc(key_bytes(text)), text, at));
        vec_push(&delta->by_key, MOMENTS_EMPTY);
        index_insert(&delta->index, delta->keys.at[at], hash);
    }
    return &delta->by_key.at[at];
}

static void prefetch_id(const struct delta *delta, uint32_t id)
{
    if (id < delta->positions.count && delta->positions.at[id]) {
        const struct moments *moments = &delta->by_id.at[delta->positions.at[id] - 1];
        __builtin_prefetch(moments);
        __builtin_prefetch(&moments->last);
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
                 part->n_moments / MOMENTS_DOUBLES - part->n_ids, replica);
}

void delta_resolve(struct delta *delta, const struct index *replica)
{
    for (size_t i = 0; i < delta->keys.count; i++) {
        struct text text = key_view(delta->keys.at[i]);
        uint32_t id = index_find(replica, text, index_hash(text));
        if (id == NO_ID)
            continue;
        /* What came under the key is the older side. */
        struct moments *newer = moments_by_id(delta, id);
        moments_combine(&delta->by_key.at[i], newer);
        *newer = delta->by_key.at[i];
        delta->by_key.at[i] = MOMENTS_EMPTY;
    }
}

void delta_unresolve(struct delta *delta, const struct key *key)
{
    if (key->id >= delta->positions.count || delta->positions.at[key->id] == 0)
        return;
    uint32_t at = delta->positions.at[key->id] - 1;
    struct text text = key_view(key);
    moments_combine(moments_by_key(delta, text, index_hash(text)), &delta->by_id.at[at]);
    delta->ids.at[at] = delta->ids.at[--delta->ids.count];
    delta->by_id.at[at] = delta->by_id.at[--delta->by_id.count];
    delta->positions.at[delta->ids.at[at]] = at + 1;
    delta->positions.at[key->id] = 0;
}

static void encode_ids(const struct delta *delta, struct pieces *out)
{
    const size_t most = PIECE_TARGET_BYTES / sizeof(struct moments);
    for (size_t done = 0; done < delta->ids.count; done += most) {
        Piece__Part part = PIECE__PART__INIT;
        part.n_ids = size_min(delta->ids.count - done, most);
        part.ids = delta->ids.at + done;
        part.n_moments = part.n_ids * MOMENTS_DOUBLES;
        part.moments = (double *)(delta->by_id.at + done);
        vec_push(out, piece_pack(PIECE_PART, &part));
    }
}

static void encode_keys(struct delta *delta, struct pieces *out)
{
    VEC(char) keys = {0};
    size_t count = 0;
    for (size_t i = 0; i < delta->keys.count; i++) {
        if (!moments_are_empty(&delta->by_key.at[i])) {
            vec_append(&keys, delta->keys.at[i]->data, delta->keys.at[i]->size + (size_t)1);
            delta->by_key.at[count++] = delta->by_key.at[i];
        }
        bool full = keys.count + count * sizeof(struct moments) >= PIECE_TARGET_BYTES;
        if (count > 0 && (full || i + 1 == delta->keys.count)) {
            Piece__Part part = PIECE__PART__INIT;
            part.keys = (ProtobufCBinaryData){keys.count, (uint8_t *)keys.at};
            part.n_moments = count * MOMENTS_DOUBLES;
            part.moments = (double *)delta->by_key.at;
            vec_push(out, piece_pack(PIECE_PART, &part));
            keys.count = count = 0;
        }
    }
    vec_free(&keys);
}

/* Keeps `positions`, so that a round costs in proportion to the change, not to the series. */
static void clear(struct delta *delta)
{
    for (size_t i = 0; i < delta->ids.count; i++)
        delta->positions.at[delta->ids.at[i]] = 0;
    for (size_t i = 0; i < delta->keys.count; i++)
        free(delta->keys.at[i]);
    vec_free(&delta->ids);
    vec_free(&delta->by_id);
    vec_free(&delta->keys);
    vec_free(&delta->by_key);
    index_free(&delta->index);
}

void delta_encode(struct delta *delta, struct pieces *out)
{
    encode_ids(delta, out);
    encode_keys(delta, out);
    clear(delta);
}

void delta_free(struct delta *delta)
{
    clear(delta);
    vec_free(&delta->positions);
}

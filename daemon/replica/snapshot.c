#include "daemon/replica/snapshot.h"

#define USUAL_KEY_BYTES 48

bool snapshot_has(const struct snapshot *snapshot, struct text key)
{
    struct order_cursor cursor;
    order_seek(&cursor, snapshot->order, key);
    const struct key *found = order_next(&cursor);
    return found && text_equal(key_view(found), key);
}

static struct piece *write_epoch(const struct snapshot *snapshot)
{
    Piece__Epoch epoch = PIECE__EPOCH__INIT;
    epoch.number = snapshot->epoch;
    epoch.unix_ms = snapshot->unix_ms;
    epoch.clock_ms = snapshot->clock_ms;
    return piece_pack(PIECE_EPOCH, &epoch);
}

/* In key order, so that reading them back appends to the tree and stays in cache. */
static struct piece *write_series(struct snapshot_writer *writer)
{
    VEC(uint32_t) ids = {0};
    VEC(char) keys = {0};
    VEC(struct moments) moments = {0};
    VEC(int64_t) updated_ms = {0};
    const struct key *key;
    while (keys.count + moments.count * sizeof(struct moments) < PIECE_TARGET_BYTES &&
           (key = order_next(&writer->cursor))) {
        const struct series *series = snapshot_series(writer->snapshot, key->id);
        vec_push(&ids, key->id);
        vec_append(&keys, key->data, key->size + (size_t)1);
        vec_push(&moments, series->total);
        vec_push(&updated_ms, series->updated_ms);
    }
    Piece__Saved saved = PIECE__SAVED__INIT;
    saved.n_ids = saved.n_updated_ms = ids.count;
    saved.ids = ids.at;
    saved.keys = (ProtobufCBinaryData){keys.count, (uint8_t *)keys.at};
    saved.n_moments = moments.count * MOMENTS_DOUBLES;
    saved.moments = (double *)moments.at;
    saved.updated_ms = updated_ms.at;
    struct piece *piece = ids.count ? piece_pack(PIECE_SAVED, &saved) : NULL;
    vec_free(&ids);
    vec_free(&keys);
    vec_free(&moments);
    vec_free(&updated_ms);
    return piece;
}

struct piece *snapshot_write_next(struct snapshot_writer *writer)
{
    if (writer->begun)
        return write_series(writer);
    writer->begun = true;
    order_seek(&writer->cursor, writer->snapshot->order, text_of(""));
    return write_epoch(writer->snapshot);
}

size_t snapshot_bytes(const struct snapshot *snapshot)
{
    return snapshot->series_count * (sizeof(struct series) + USUAL_KEY_BYTES);
}

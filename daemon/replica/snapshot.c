#include "daemon/replica/snapshot.h"

#define USUAL_KEY_BYTES 48

const struct key *snapshot_find(const struct snapshot *snapshot, struct text key)
{
    struct order_cursor cursor;
    order_seek(&cursor, snapshot->order, key);
    const struct key *found = order_next(&cursor);
    return found && text_equal(key_view(found), key) ? found : NULL;
}

static struct piece *write_epoch(const struct snapshot *snapshot)
{
    Piece__Epoch epoch = PIECE__EPOCH__INIT;
    epoch.number = snapshot->epoch;
    epoch.unix_ms = snapshot->unix_ms;
    epoch.clock_ms = snapshot->clock_ms;
    epoch.history_from_ms = snapshot->history.grid.from_ms;
    epoch.began_ms = snapshot->history.grid.began_ms;
    epoch.overshoot = snapshot->overshoot;
    return piece_pack(PIECE_EPOCH, &epoch);
}

/* Encodes the next piece of series, or returns NULL after the last. They go in key order, so that
 * reading them back appends to the tree and stays in cache. */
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

/* An empty bucket is written too: its span decides where later samples go. */
static struct piece *write_bucket(struct snapshot_writer *writer)
{
    const struct history *history = &writer->snapshot->history;
    if (writer->bucket == history->bucket_count)
        return NULL;
    VEC(uint32_t) ids = {0};
    VEC(struct moments) moments = {0};
    uint32_t id_count = writer->snapshot->series.table_count * COW_TABLE_ITEMS;
    for (; writer->id < id_count && moments.count < PIECE_TARGET_BYTES / sizeof *moments.at;
         writer->id++) {
        struct moments found = bucket_read(&history->buckets[writer->bucket], writer->id);
        if (!moments_are_empty(&found)) {
            vec_push(&ids, writer->id);
            vec_push(&moments, found);
        }
    }
    struct time_span span = history->buckets[writer->bucket].span;
    Piece__Bucket bucket = PIECE__BUCKET__INIT;
    bucket.from_ms = span.from_ms;
    bucket.to_ms = span.to_ms;
    bucket.n_ids = ids.count;
    bucket.ids = ids.at;
    bucket.n_moments = moments.count * MOMENTS_DOUBLES;
    bucket.moments = (double *)moments.at;
    struct piece *piece = piece_pack(PIECE_BUCKET, &bucket);
    vec_free(&ids);
    vec_free(&moments);
    if (writer->id == id_count) {
        writer->bucket++;
        writer->id = 0;
    }
    return piece;
}

struct piece *snapshot_write_next(struct snapshot_writer *writer)
{
    if (writer->begun) {
        struct piece *series = write_series(writer);
        return series ? series : write_bucket(writer);
    }
    writer->begun = true;
    order_seek(&writer->cursor, writer->snapshot->order, text_of(""));
    return write_epoch(writer->snapshot);
}

size_t snapshot_bytes(const struct snapshot *snapshot)
{
    size_t bytes = snapshot->series_count * (sizeof(struct series) + USUAL_KEY_BYTES);
    for (uint32_t i = 0; i < snapshot->history.bucket_count; i++)
        bytes += snapshot->history.buckets[i].live_count * sizeof(struct moments);
    return bytes;
}

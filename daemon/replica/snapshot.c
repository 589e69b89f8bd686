#include "daemon/replica/snapshot.h"

#include "daemon/series/chunk.h"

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
    struct grid grid = snapshot->history.grid;
    Piece__Retention retention = PIECE__RETENTION__INIT;
    TIERS_LEND(&grid.tiers, &retention);
    retention.archive_ms = grid.archive_ms;
    retention.until_unix_ms = snapshot->retired.until_unix_ms;
    retention.expired_ms = snapshot->retired.expired_ms;

    Piece__Epoch epoch = PIECE__EPOCH__INIT;
    epoch.retention = &retention;
    epoch.archive_from_unix_ms = snapshot_unix_ms(snapshot, grid.archive_from_ms);
    epoch.number = snapshot->epoch;
    epoch.unix_ms = snapshot->unix_ms;
    epoch.clock_ms = snapshot->clock_ms;
    epoch.history_from_ms = snapshot->history.grid.from_ms;
    epoch.began_ms = snapshot->history.grid.began_ms;
    Piece__PastDelete deletes[DELETES_KEPT], *list[DELETES_KEPT];
    epoch.delete_count = snapshot->deletes.count;
    epoch.n_deletes = size_min(epoch.delete_count, DELETES_KEPT);
    epoch.deletes = list;
    for (uint32_t age = 0; age < epoch.n_deletes; age++) {
        const struct past_delete *past = deletes_read(&snapshot->deletes, epoch.delete_count - age);
        piece__past_delete__init(list[epoch.n_deletes - 1 - age] = &deletes[age]);
        deletes[age].clock_ms = past->clock_ms;
        deletes[age].request = text_to_bytes((struct text){past->request, past->size});
    }
    epoch.overshoot = snapshot->overshoot;
    return piece_pack(PIECE_EPOCH, &epoch);
}

static void add_series(struct chunk *chunk, uint32_t id, const struct moments *moments,
                       struct text sketch)
{
    sketch_column_add(&chunk->sketches, chunk->ids.count, sketch);
    vec_push(&chunk->ids, id);
    vec_push(&chunk->moments, *moments);
}

/* Encodes the next piece of series, or returns NULL after the last. They go in key order, so that
 * reading them back appends to the tree and stays in cache. */
static struct piece *write_series(struct snapshot_writer *writer)
{
    struct chunk chunk = {0};
    VEC(int64_t) updated_ms = {0}, early_ms = {0};
    const struct key *key;
    while (chunk_bytes(&chunk) < PIECE_TARGET_BYTES && (key = order_next(&writer->cursor))) {
        const struct series *series = snapshot_series(writer->snapshot, key->id);
        add_series(&chunk, key->id, &series->total,
                   sketches_read(&writer->snapshot->sketches, key->id));
        vec_append(&chunk.keys, key->data, key->size + (size_t)1);
        vec_push(&updated_ms, series->updated_ms);
        if (snapshot_early_ms(writer->snapshot, key->id) > 0) {
            vec_extend(&early_ms, updated_ms.count - 1);
            vec_push(&early_ms, snapshot_early_ms(writer->snapshot, key->id));
        }
    }
    Piece__Saved saved = PIECE__SAVED__INIT;
    saved.n_ids = saved.n_updated_ms = chunk.ids.count;
    saved.ids = chunk.ids.at;
    saved.keys = (ProtobufCBinaryData){chunk.keys.count, (uint8_t *)chunk.keys.at};
    saved.n_moments = chunk.moments.count * MOMENTS_DOUBLES;
    saved.moments = (double *)chunk.moments.at;
    saved.updated_ms = updated_ms.at;
    saved.n_early_ms = early_ms.count;
    saved.early_ms = early_ms.at;
    SKETCH_COLUMN_LEND(&chunk.sketches, &saved);
    struct piece *piece = saved.n_ids ? piece_pack(PIECE_SAVED, &saved) : NULL;
    chunk_free(&chunk);
    vec_free(&updated_ms);
    vec_free(&early_ms);
    return piece;
}

/* An empty bucket is written too: its span decides where later samples go. */
static struct piece *write_bucket(struct snapshot_writer *writer)
{
    const struct history *history = &writer->snapshot->history;
    if (writer->bucket == history->bucket_count)
        return NULL;
    const struct bucket *from = &history->buckets[writer->bucket];
    struct chunk chunk = {0};
    uint32_t id_count = writer->snapshot->series.table_count * COW_TABLE_ITEMS;
    for (; writer->id < id_count && chunk_bytes(&chunk) < PIECE_TARGET_BYTES; writer->id++) {
        struct moments found = bucket_read(from, writer->id);
        if (!moments_are_empty(&found))
            add_series(&chunk, writer->id, &found, bucket_sketch(from, writer->id));
    }
    Piece__Bucket bucket = PIECE__BUCKET__INIT;
    bucket.from_ms = from->span.from_ms;
    bucket.to_ms = from->span.to_ms;
    bucket.is_hollow = from->is_hollow;
    bucket.n_ids = chunk.ids.count;
    bucket.ids = chunk.ids.at;
    bucket.n_moments = chunk.moments.count * MOMENTS_DOUBLES;
    bucket.moments = (double *)chunk.moments.at;
    SKETCH_COLUMN_LEND(&chunk.sketches, &bucket);
    struct piece *piece = piece_pack(PIECE_BUCKET, &bucket);
    chunk_free(&chunk);
    if (writer->id == id_count) {
        writer->bucket++;
        writer->id = 0;
    }
    return piece;
}

static struct piece *write_retired(struct snapshot_writer *writer)
{
    const struct retired *retired = &writer->snapshot->retired;
    if (retired->catalog.size > 0 && !writer->has_catalog) {
        writer->has_catalog = true;
        return piece_of_text(PIECE_CATALOG, retired->catalog);
    }
    if (writer->unfiled == retired->unfiled_count)
        return NULL;
    const struct unfiled *from = &retired->unfiled[writer->unfiled++];
    Piece__Unfiled unfiled = PIECE__UNFILED__INIT;
    unfiled.epoch = from->epoch;
    unfiled.from_ms = from->span.from_ms;
    unfiled.to_ms = from->span.to_ms;
    unfiled.series = text_to_bytes(from->series);
    return piece_pack(PIECE_UNFILED, &unfiled);
}

struct piece *snapshot_write_next(struct snapshot_writer *writer)
{
    if (writer->begun) {
        struct piece *piece = write_series(writer);
        piece = piece ? piece : write_bucket(writer);
        return piece ? piece : write_retired(writer);
    }
    writer->begun = true;
    order_seek(&writer->cursor, writer->snapshot->order, text_of(""));
    return write_epoch(writer->snapshot);
}

size_t snapshot_bytes(const struct snapshot *snapshot)
{
    size_t bytes = snapshot->series_count * (sizeof(struct series) + USUAL_KEY_BYTES) +
                   snapshot->sketches.bytes + snapshot->retired.unfiled_bytes;
    for (uint32_t i = 0; i < snapshot->history.bucket_count; i++) {
        const struct bucket *bucket = &snapshot->history.buckets[i];
        bytes += bucket->live_count * sizeof(struct moments) + bucket->packed_sketch_bytes +
                 bucket->open_sketches.bytes;
    }
    return bytes;
}

#include "daemon/replica/replica.h"

#include <assert.h>

#include "daemon/replica/retiring.h"
#include "daemon/series/sketch_column.h"

#define LOOKAHEAD 8

static struct series *series_to_write(struct replica *replica, uint32_t id)
{
    return cow_array_write(&replica->cow, &replica->working.series, id, sizeof(struct series));
}

static void set_key(struct replica *replica, uint32_t id, const struct key *key)
{
    *(const struct key **)cow_array_write(&replica->cow, &replica->working.keys, id,
                                          sizeof(struct key *)) = key;
}

static struct series *create(struct replica *replica, struct text text, uint32_t hash, uint32_t id)
{
    assert(!snapshot_key(&replica->working, id));
    struct key *key = key_place(cow_alloc(&replica->cow, key_bytes(text)), text, id);
    index_insert(&replica->index, key, hash);
    order_insert(&replica->cow, &replica->working.order, key);
    replica->working.series_count++;
    set_key(replica, id, key);
    struct series *series = series_to_write(replica, id);
    *series = (struct series){.total = MOMENTS_EMPTY};
    return series;
}

/* The id for a new series. It is the lowest free one, so that it follows from the state alone, and
 * a checkpoint needs no free list. */
static uint32_t free_id(struct replica *replica)
{
    while (snapshot_key(&replica->working, replica->search_from))
        replica->search_from++;
    return replica->search_from;
}

/* The Parts of two buckets can bring the same new key. */
static uint32_t find_or_create(struct replica *replica, struct text text)
{
    uint32_t hash = index_hash(text), id = index_find(&replica->index, text, hash);
    if (id == NO_ID) {
        id = free_id(replica);
        create(replica, text, hash, id);
    }
    return id;
}

static void set_early(struct replica *replica, uint32_t id, int64_t early_ms)
{
    if (snapshot_early_ms(&replica->working, id) != early_ms)
        *(int64_t *)cow_array_write(&replica->cow, &replica->working.early_ms, id,
                                    sizeof early_ms) = early_ms;
}

/* A node's clock can run a little ahead, but no sample is later than the epoch that brings it. */
static void add(struct replica *replica, uint32_t id, struct bucket *bucket, struct moments moments,
                struct text sketch, int64_t early_ms)
{
    double latest_us = (double)(replica->working.clock_ms * 1000 + 999);
    moments.last_us = moments.last_us < latest_us ? moments.last_us : latest_us;
    assert(snapshot_key(&replica->working, id));
    struct series *series = series_to_write(replica, id);
    moments_combine(&series->total, &moments);
    series->updated_ms = replica->working.clock_ms;
    /* With the history off, a Part mixes all times, and only `last_us` tells which are early. */
    if (moments.last_us < (double)replica->working.history.grid.began_ms * 1000 &&
        early_ms > snapshot_early_ms(&replica->working, id))
        set_early(replica, id, early_ms);
    sketches_add(&replica->cow, &replica->working.sketches, id, sketch);
    if (bucket)
        bucket_add(&replica->cow, bucket, id, &moments, sketch);
}

PREFETCHER prefetch_series(const struct snapshot *working, uint32_t id)
{
    const struct series *series = snapshot_series(working, id);
    __builtin_prefetch(series);
    __builtin_prefetch(&series->total.weight_excess);
    __builtin_prefetch(cow_array_read(&working->keys, id, sizeof(struct key *)));
}

static void apply_part(struct replica *replica, const Piece__Part *part)
{
    int64_t clock_ms = replica->working.clock_ms;
    struct time_span span = {int64_min(part->from_ms, clock_ms),
                             int64_min(part->to_ms, clock_ms + 1)};
    struct buckets left = {0};
    struct bucket *bucket = history_open(&replica->cow, &replica->working.history, span, &left);
    retire_buckets(replica, &left, replica->working.history.grid.origin_unix_ms);
    if (span.from_ms < replica->working.history.grid.from_ms)
        retire_part(replica, part, span);
    const struct moments *moments = moments_column(part->moments);
    struct sketch_reader sketches = SKETCH_READER_OF(part);
    int64_t early_ms = replica->working.history.grid.began_ms - span.from_ms;
    for (size_t i = 0; i < part->n_ids; i++) {
        if (i + LOOKAHEAD < part->n_ids)
            prefetch_series(&replica->working, part->ids[i + LOOKAHEAD]);
        if (i + 2 < size_min(part->n_ids, part->n_sketch_sizes)) {
            size_t added = part->sketch_sizes[i + 2];
            sketches_prefetch(&replica->working.sketches, part->ids[i + 2], added);
            if (bucket)
                sketches_prefetch(&bucket->open_sketches, part->ids[i + 2], added);
        }
        add(replica, part->ids[i], bucket, moments[i], sketch_reader_next(&sketches), early_ms);
    }
    const char *keys = (const char *)part->keys.data;
    for (size_t i = part->n_ids; i < part_series_count(part); i++)
        add(replica, find_or_create(replica, keys_next(&keys)), bucket, moments[i],
            sketch_reader_next(&sketches), early_ms);
}

static void apply_saved(struct replica *replica, const Piece__Saved *saved)
{
    const char *keys = (const char *)saved->keys.data;
    struct sketch_reader sketches = SKETCH_READER_OF(saved);
    for (size_t i = 0; i < saved->n_ids; i++) {
        struct text text = keys_next(&keys);
        struct series *series = create(replica, text, index_hash(text), saved->ids[i]);
        series->total = moments_column(saved->moments)[i];
        series->updated_ms = saved->updated_ms[i];
        set_early(replica, saved->ids[i], i < saved->n_early_ms ? saved->early_ms[i] : 0);
        sketches_add(&replica->cow, &replica->working.sketches, saved->ids[i],
                     sketch_reader_next(&sketches));
    }
}

static void apply_bucket(struct replica *replica, const Piece__Bucket *saved)
{
    struct bucket *bucket =
        history_restore(&replica->cow, &replica->working.history, SPAN_OF(saved));
    if (!bucket)
        return;
    bucket->is_hollow |= (bool)saved->is_hollow;
    struct sketch_reader sketches = SKETCH_READER_OF(saved);
    for (size_t i = 0; !bucket->is_hollow && i < saved->n_ids; i++)
        bucket_add(&replica->cow, bucket, saved->ids[i], &moments_column(saved->moments)[i],
                   sketch_reader_next(&sketches));
}

static void apply_removed(struct replica *replica, const Piece__Removed *removed)
{
    struct snapshot *working = &replica->working;
    if (removed->has_expired)
        retire_series(replica, removed->ids, removed->n_ids);
    for (size_t i = 0; i < removed->n_ids; i++) {
        const struct key *key = snapshot_key(working, removed->ids[i]);
        assert(key);
        index_remove(&replica->index, key);
        order_remove(&replica->cow, &working->order, key);
        cow_retire(&replica->cow, key);
        set_key(replica, removed->ids[i], NULL);
        set_early(replica, removed->ids[i], 0);
        sketches_remove(&replica->cow, &working->sketches, removed->ids[i]);
        if (removed->ids[i] < replica->search_from)
            replica->search_from = removed->ids[i];
    }
    working->series_count -= removed->n_ids;
    working->removals++;
    if (removed->request.len > 0)
        deletes_add(&replica->cow, &working->deletes, working->clock_ms,
                    text_of_bytes(removed->request));
    history_remove(&replica->cow, &working->history, removed->ids, removed->n_ids);
}

/* A state from format 1 goes by the tiers that the replica was given, and has no archive. */
static void begin_state(struct snapshot *working, const Piece__Epoch *epoch)
{
    struct grid *grid = &working->history.grid;
    grid->from_ms = epoch->history_from_ms;
    grid->began_ms = epoch->began_ms;
    grid->archive_ms = 0;
    if (!epoch->retention)
        return;
    grid->tiers = TIERS_OF(epoch->retention);
    grid->archive_ms = epoch->retention->archive_ms;
    working->retired.until_unix_ms = epoch->retention->until_unix_ms;
    working->retired.expired_ms = epoch->retention->expired_ms;
}

void replica_begin_epoch(struct replica *replica, const Piece__Epoch *epoch)
{
    struct snapshot *working = &replica->working;
    working->epoch = epoch->number;
    working->unix_ms = epoch->unix_ms;
    working->clock_ms = epoch->clock_ms;
    working->overshoot = epoch->overshoot;
    working->unfiled_bytes = epoch->unfiled_bytes;
    if (!working->history.started)
        begin_state(working, epoch);
    if (epoch->n_deletes > 0)
        working->deletes.count = epoch->delete_count - (uint32_t)epoch->n_deletes;
    for (size_t i = 0; i < epoch->n_deletes; i++)
        deletes_add(&replica->cow, &working->deletes, epoch->deletes[i]->clock_ms,
                    text_of_bytes(epoch->deletes[i]->request));
    /* The buckets that leave are dated by the wall clock as it was before any step. */
    struct grid *grid = &working->history.grid;
    int64_t origin_ms = grid->origin_unix_ms;
    struct buckets left = {0};
    history_advance(&replica->cow, &working->history, epoch->clock_ms, epoch->unix_ms, &left);
    grid->archive_from_ms =
        int64_min(epoch->archive_from_unix_ms - grid->origin_unix_ms, grid->from_ms);
    retire_buckets(replica, &left, origin_ms);
}

static void clear_history(struct replica *replica)
{
    struct grid grid = replica->working.history.grid;
    history_clear(&replica->cow, &replica->working.history);
    replica->working.history.grid = grid;
}

void replica_set_retention(struct replica *replica, struct tiers tiers, int64_t archive_ms)
{
    struct history *history = &replica->working.history;
    struct grid *grid = &history->grid;
    if (tiers.count == 0 && history->bucket_count > 0) {
        clear_history(replica);
        history->started = true;
    }
    if (tiers.count == 0)
        grid->from_ms = grid->clock_ms + 1;
    if (grid->archive_ms == 0 || archive_ms == 0) {
        retired_clear(&replica->cow, &replica->working.retired);
        grid->archive_from_ms = grid->from_ms;
    } else if (archive_ms < grid->archive_ms) {
        int64_t from_ms = grid_multiple(grid, HOUR_MS, grid->clock_ms - archive_ms).from_ms;
        grid->archive_from_ms = int64_max(grid->archive_from_ms, int64_min(from_ms, grid->from_ms));
    }
    grid->tiers = tiers;
    grid->archive_ms = archive_ms;
}

void replica_apply(struct replica *replica, struct piece *piece)
{
    if (piece->kind == PIECE_ROSTER) {
        piece_hold(piece);
        piece_release(replica->working.roster);
        replica->working.roster = piece;
        return;
    }
    void *message = piece_unpack(piece);
    if (piece->kind == PIECE_EPOCH)
        replica_begin_epoch(replica, message);
    else if (piece->kind == PIECE_PART)
        apply_part(replica, message);
    else if (piece->kind == PIECE_REMOVED)
        apply_removed(replica, message);
    else if (piece->kind == PIECE_BUCKET)
        apply_bucket(replica, message);
    else if (piece->kind == PIECE_UNFILED)
        retire_saved(replica, message);
    else if (piece->kind == PIECE_CATALOG)
        retired_set_catalog(&replica->cow, &replica->working.retired, piece, message);
    else
        apply_saved(replica, message);
    message_free(message);
    if (replica->trims &&
        history_trim(&replica->cow, &replica->working.history, replica->history_bytes))
        replica->working.is_trimmed = true;
}

struct snapshot *replica_publish(struct replica *replica)
{
    struct snapshot *snapshot = must_copy(&replica->working, sizeof *snapshot);
    cow_freeze(&replica->cow, &snapshot->version);
    if (snapshot->roster)
        piece_hold(snapshot->roster);
    return snapshot;
}

static void finish_snapshot(struct cow_version *version)
{
    piece_release(((struct snapshot *)version)->roster);
}

void replica_collect(struct replica *replica)
{
    cow_collect(&replica->cow, finish_snapshot);
}

void replica_clear(struct replica *replica)
{
    struct snapshot *working = &replica->working;
    for (uint32_t at = 0; replica->index.count && at <= replica->index.mask; at++)
        cow_retire(&replica->cow, replica->index.entries[at].key);
    index_free(&replica->index);
    order_clear(&replica->cow, &working->order);
    cow_array_clear(&replica->cow, &working->keys);
    cow_array_clear(&replica->cow, &working->series);
    cow_array_clear(&replica->cow, &working->early_ms);
    sketches_clear(&replica->cow, &working->sketches);
    clear_history(replica);
    retired_clear(&replica->cow, &working->retired);
    deletes_clear(&replica->cow, &working->deletes);
    working->is_trimmed = false;
    working->series_count = replica->search_from = 0;
    working->removals++;
}

void replica_free(struct replica *replica)
{
    replica_collect(replica);
    assert(!replica->cow.newest);
    replica_clear(replica);
    piece_release(replica->working.roster);
}

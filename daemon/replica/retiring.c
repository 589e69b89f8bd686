#include "daemon/replica/retiring.h"

#include "daemon/replica/record.h"
#include "daemon/series/sketch_column.h"

/* The series of one span, on their way to the list. */
struct batch {
    struct replica *replica;
    struct time_span span;
    int64_t origin_unix_ms;
    bool has_expired;
    struct bytes series;
};

static void add_unfiled(struct replica *replica, struct unfiled unfiled)
{
    if (replica->trims) {
        replica->working.is_trimmed = true;
        unfiled.series.size = 0;
    }
    retired_add(&replica->cow, &replica->working.retired, unfiled);
}

/* A record's time counts from its bucket's start, and so moves to the wall clock with the span. */
static void add_batch(struct batch *batch)
{
    struct snapshot *working = &batch->replica->working;
    struct time_span span = span_moved(batch->span, batch->origin_unix_ms);
    add_unfiled(batch->replica,
                (struct unfiled){working->epoch, span, {batch->series.at, batch->series.count}});
    if (!batch->has_expired)
        working->retired.until_unix_ms = int64_max(working->retired.until_unix_ms, span.to_ms);
}

static void flush(struct batch *batch)
{
    if (batch->series.count > 0)
        add_batch(batch);
    vec_free(&batch->series);
}

static void add_series(struct batch *batch, struct text key, struct moments moments,
                       struct text sketch)
{
    vec_append(&batch->series, key.data, key.size);
    vec_push(&batch->series, '\0');
    record_write(&(struct record){batch->span, moments, sketch}, &batch->series);
    if (batch->series.count >= PIECE_TARGET_BYTES)
        flush(batch);
}

/* Returns whether the caller is to add the span's series. If they cannot be had, the span alone
 * stands for them. */
static bool begin(struct batch *batch, bool is_lost)
{
    const struct grid *grid = &batch->replica->working.history.grid;
    if (grid->archive_ms == 0 ||
        batch->span.to_ms + batch->origin_unix_ms <= grid->archive_from_ms + grid->origin_unix_ms)
        return false;
    if (is_lost || batch->replica->trims)
        add_batch(batch);
    return !is_lost && !batch->replica->trims;
}

static void add_from_bucket(struct batch *batch, const struct bucket *bucket, uint32_t id)
{
    struct moments moments = bucket_read(bucket, id);
    if (!moments_are_empty(&moments))
        add_series(batch, key_view(snapshot_key(&batch->replica->working, id)), moments,
                   bucket_sketch(bucket, id));
}

void retire_buckets(struct replica *replica, struct buckets *left, int64_t origin_unix_ms)
{
    uint32_t id_count = replica->working.series.table_count * COW_TABLE_ITEMS;
    for (size_t i = 0; i < left->count; i++) {
        struct bucket *bucket = &left->at[i];
        struct batch batch = {replica, bucket->span, .origin_unix_ms = origin_unix_ms};
        if (begin(&batch, bucket->is_hollow)) {
            for (uint32_t id = 0; id < id_count; id++)
                add_from_bucket(&batch, bucket, id);
            flush(&batch);
        }
        bucket_retire(&replica->cow, bucket);
    }
    vec_free(left);
}

/* A node that was cut off for long may have merged the samples of days. As a bucket they would
 * widen every answer about those days to all of them, so they count in the totals only. */
static bool is_too_wide(const struct tiers *tiers, struct time_span span)
{
    int64_t widest_ms = tiers->count ? tiers->width_ms[tiers->count - 1] : 0;
    return span.to_ms - span.from_ms > 2 * int64_max(widest_ms, HOUR_MS);
}

void retire_part(struct replica *replica, const Piece__Part *part, struct time_span span)
{
    const struct snapshot *working = &replica->working;
    struct batch batch = {replica, span, .origin_unix_ms = working->history.grid.origin_unix_ms};
    if (!begin(&batch, is_too_wide(&working->history.grid.tiers, span)))
        return;
    const char *keys = (const char *)part->keys.data;
    struct sketch_reader sketches = SKETCH_READER_OF(part);
    for (size_t i = 0; i < part_series_count(part); i++)
        add_series(&batch,
                   i < part->n_ids ? key_view(snapshot_key(working, part->ids[i]))
                                   : keys_next(&keys),
                   moments_column(part->moments)[i], sketch_reader_next(&sketches));
    flush(&batch);
}

void retire_series(struct replica *replica, const uint32_t *ids, size_t count)
{
    struct snapshot *working = &replica->working;
    int64_t until_ms = 0;
    for (size_t i = 0; i < count; i++)
        until_ms = int64_max(until_ms, snapshot_series(working, ids[i])->updated_ms + 1);
    working->retired.expired_ms = int64_max(working->retired.expired_ms, until_ms);
    for (uint32_t at = 0; at < working->history.bucket_count; at++) {
        const struct bucket *bucket = &working->history.buckets[at];
        struct time_span span = {bucket->span.from_ms, int64_min(bucket->span.to_ms, until_ms)};
        struct batch batch = {replica, span, working->history.grid.origin_unix_ms,
                              .has_expired = true};
        if (span.from_ms >= span.to_ms || !begin(&batch, bucket->is_hollow))
            continue;
        for (size_t i = 0; i < count; i++)
            add_from_bucket(&batch, bucket, ids[i]);
        flush(&batch);
    }
}

void retire_saved(struct replica *replica, const Piece__Unfiled *saved)
{
    add_unfiled(replica,
                (struct unfiled){saved->epoch, SPAN_OF(saved), text_of_bytes(saved->series)});
}

#include "tests/sim/digest.h"

#include "tests/sim/ledger.h"
#include "tests/unit/windows.h"

static uint64_t add_sketch(uint64_t digest, struct text sketch)
{
    return XXH3_64bits_withSeed(sketch.data, sketch.size, digest);
}

uint64_t digest_of_state(const struct snapshot *snapshot)
{
    uint64_t seed = snapshot->epoch;
    const struct window windows[] = {window_of_last(snapshot, INT64_MAX),
                                     window_of_last(snapshot, 1 + random_below(&seed, 500))};
    const int64_t head[] = {snapshot->unix_ms,  snapshot->clock_ms, (int64_t)snapshot->series_count,
                            windows[0].from_ms, windows[0].end,     windows[1].from_ms};
    uint64_t digest = XXH3_64bits(head, sizeof head);
    struct order_cursor cursor;
    order_seek(&cursor, snapshot->order, text_of(""));
    for (const struct key *key; (key = order_next(&cursor));) {
        const struct series *series = snapshot_series(snapshot, key->id);
        for (size_t i = 0; key->data[0] == SHARED_PREFIX[0] && i < LENGTH(windows); i++) {
            struct moments lately = window_read(&windows[i], key->id);
            digest = XXH3_64bits_withSeed(&lately, sizeof lately, digest);
        }
        for (uint32_t i = 0; key->data[0] == SHARED_PREFIX[0] && i < windows[0].end; i++)
            digest = add_sketch(digest, bucket_sketch(&snapshot->history.buckets[i], key->id));
        digest = add_sketch(digest, sketches_read(&snapshot->sketches, key->id));
        digest = XXH3_64bits_withSeed(series->key->data, series->key->size,
                                      digest + (uint64_t)series->updated_ms +
                                          (uint64_t)snapshot_early_ms(snapshot, key->id));
        digest = XXH3_64bits_withSeed(&series->total, sizeof series->total, digest + key->id);
    }
    return digest;
}

uint64_t digest_of_epoch(const struct snapshot *snapshot)
{
    const uint64_t head[] = {digest_of_state(snapshot), (uint64_t)snapshot->interval_ms,
                             snapshot->nodes_reporting, snapshot->nodes_expected,
                             snapshot->roster->size};
    /* All ranks share one copy of a piece, so reading a long roster on each would tell nothing. */
    return XXH3_64bits_withSeed(snapshot->roster->data, size_min(snapshot->roster->size, 1024),
                                XXH3_64bits(head, sizeof head));
}

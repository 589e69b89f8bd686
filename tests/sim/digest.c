#include "tests/sim/digest.h"

#include "tests/sim/ledger.h"

static uint64_t add_text(uint64_t digest, struct text text)
{
    return XXH3_64bits_withSeed(text.data, text.size, digest);
}

#define ADD(digest, value) XXH3_64bits_withSeed(&(value), sizeof(value), digest)

static uint64_t digest_unfiled(const struct retired *retired)
{
    uint64_t digest = 1;
    for (size_t i = 0; i < retired->unfiled_count; i++) {
        const struct unfiled *unfiled = &retired->unfiled[i];
        if (unfiled->series.size == 0)
            return 0;
        digest = add_text(ADD(digest + unfiled->epoch, unfiled->span), unfiled->series);
    }
    return digest;
}

static void add_buckets(uint64_t *parts, const struct history *history, uint32_t id)
{
    for (uint32_t i = 0; i < history->bucket_count; i++) {
        struct moments moments = bucket_read(&history->buckets[i], id);
        if (!moments_are_empty(&moments))
            parts[i] =
                add_text(ADD(parts[i] + id, moments), bucket_sketch(&history->buckets[i], id));
    }
}

struct digest digest_of(const struct snapshot *snapshot)
{
    const struct history *history = &snapshot->history;
    const int64_t head[] = {snapshot->unix_ms,
                            snapshot->clock_ms,
                            (int64_t)snapshot->series_count,
                            history->grid.from_ms,
                            history->grid.began_ms,
                            history->grid.archive_ms ? history->grid.archive_from_ms : 0,
                            history->grid.archive_ms ? snapshot->retired.expired_ms : 0};
    uint64_t state = add_text(ADD(0, head), snapshot->retired.catalog);
    struct digest digest = {.parts = {digest_unfiled(&snapshot->retired)}};
    assert_in_range(history->bucket_count, 0, DIGEST_PARTS - 1);
    for (uint32_t i = 0; i < history->bucket_count; i++) {
        state = ADD(state, history->buckets[i].span);
        digest.parts[1 + i] = !history->buckets[i].is_hollow;
    }
    struct order_cursor cursor;
    order_seek(&cursor, snapshot->order, text_of(""));
    for (const struct key *key; (key = order_next(&cursor));) {
        const struct series *series = snapshot_series(snapshot, key->id);
        if (key->data[0] != RECEIPT_PREFIX[0])
            add_buckets(digest.parts + 1, history, key->id);
        state = add_text(state, sketches_read(&snapshot->sketches, key->id));
        state = add_text(state + (uint64_t)series->updated_ms +
                             (uint64_t)snapshot_early_ms(snapshot, key->id),
                         key_view(snapshot_key(snapshot, key->id)));
        state = ADD(state + key->id, series->total);
    }
    const uint64_t job[] = {(uint64_t)snapshot->interval_ms, snapshot->nodes_reporting,
                            snapshot->nodes_expected, snapshot->roster->size};
    digest.state = state;
    /* All ranks share one copy of a piece, so reading a long roster on each would tell nothing. */
    digest.epoch = XXH3_64bits_withSeed(snapshot->roster->data,
                                        size_min(snapshot->roster->size, 1024), ADD(state, job));
    return digest;
}

static bool have_same_parts(const struct digest *a, const struct digest *b)
{
    for (size_t i = 0; i < DIGEST_PARTS; i++)
        if (a->parts[i] && b->parts[i] && a->parts[i] != b->parts[i])
            return false;
    return true;
}

bool digest_has_state(const struct digest *digest, const struct snapshot *snapshot)
{
    struct digest own = digest_of(snapshot);
    return own.state == digest->state && have_same_parts(&own, digest);
}

bool digest_has_epoch(const struct digest *digest, const struct snapshot *snapshot)
{
    struct digest own = digest_of(snapshot);
    return own.epoch == digest->epoch && have_same_parts(&own, digest);
}

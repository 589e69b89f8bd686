#include "daemon/ingest/statsd_cache.h"

#define SPELLING_OVERHEAD_BYTES 64
#define SPARSE_UP_TO_PLACES 32768 /* beyond that, cache misses cost more than branches */
#define FEW_SPELLINGS 4096

static size_t cost(struct text text)
{
    return SPELLING_OVERHEAD_BYTES + text.size;
}

void statsd_cache_keep(struct statsd_cache *cache, struct intake *intake, struct text text,
                       struct spelling spelling, uint32_t slot)
{
    uint32_t hash = index_hash(text);
    /* Of two spellings with one hash, the second stays out: a guess would never reach it. */
    const struct index_entry *known = statsd_cache_guess(cache, hash);
    if (known)
        spelling_of(known->key)->used = true;
    if (known || cache->bytes + cost(text) > STATSD_CACHE_MAX_BYTES) {
        intake_release(intake, slot);
        return;
    }
    struct spelling *made = must_alloc(sizeof *made + key_bytes(text));
    *made = spelling;
    made->used = true;
    index_insert(&cache->index, key_place(made + 1, text, slot), hash);
    cache->bytes += cost(text);
    if (cache->index.count > cache->index.mask / 4 && cache->index.mask < SPARSE_UP_TO_PLACES)
        index_grow(&cache->index);
}

static void release(struct statsd_cache *cache, struct intake *intake, const struct key *key)
{
    cache->bytes -= cost(key_view(key));
    intake_release(intake, key->id);
    free(spelling_of(key));
}

void statsd_cache_sweep(struct statsd_cache *cache, struct intake *intake)
{
    struct index *index = &cache->index;
    uint64_t places = index->mask + UINT64_C(1), part = cache->sweeps++ % STATSD_CACHE_SWEEPS_A_LAP;
    uint64_t at = places * part / STATSD_CACHE_SWEEPS_A_LAP;
    while (index->count > 0 && at < places * (part + 1) / STATSD_CACHE_SWEEPS_A_LAP) {
        const struct key *key = index->entries[at].key;
        if (key && !spelling_of(key)->used) {
            index_remove(index, key); /* another may move into its place */
            release(cache, intake, key);
            continue;
        }
        if (key)
            spelling_of(key)->used = false;
        at++;
    }
    if (index->count == 0)
        index_free(index);
}

void statsd_cache_follow_removals(struct statsd_cache *cache, struct intake *intake)
{
    const struct snapshot *snapshot = intake->snapshot;
    if (cache->removals != snapshot->removals &&
        cache->index.count > 2 * snapshot->series_count + FEW_SPELLINGS)
        statsd_cache_free(cache, intake);
    cache->removals = snapshot->removals;
}

void statsd_cache_free(struct statsd_cache *cache, struct intake *intake)
{
    for (uint32_t at = 0; cache->index.entries && at <= cache->index.mask; at++)
        if (cache->index.entries[at].key)
            release(cache, intake, cache->index.entries[at].key);
    index_free(&cache->index);
}

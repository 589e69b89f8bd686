/* One worker's cache from the way in which a protocol's lines write a series to that series, whose
 * slot it holds. A known series then needs no parsing of its name and tags. All zero is empty.
 *
 * It keeps a keyed hash of 96 bits in place of the text, so a lookup reads one cache line. Among a
 * million series, the chance that two hashes agree is under 1e-17. */
#pragma once

#include "daemon/intake/feed.h"

#define SERIES_CACHE_MAX_BYTES (64u << 20)
#define SERIES_CACHE_SWEEPS_A_LAP 64

struct series_hash {
    uint64_t low, high;
};

struct cached_series {
    uint64_t high; /* 0: the place is free */
    uint32_t low;
    unsigned slot : 30;
    bool is_total : 1; /* otherwise it is untyped */
    bool used : 1;     /* a line has had it since the sweep last came by */
};
_Static_assert(sizeof(struct cached_series) == 16, "no place spans two cache lines");

struct series_cache {
    struct cached_series *places;
    uint32_t capacity, count; /* at most half of the places are taken */
    size_t bytes;             /* of the places and of the keys that they hold */
    uint32_t sweeps;
};

/* Hashes a series that is written in several parts: pass the part's number, 1 or 2, and the hash of
 * those before or else all zero. The parts' hashes are added, so that the CPU can work on them at
 * once.
 */
static inline struct series_hash series_hash_add(struct series_hash before, unsigned number,
                                                 struct text part)
{
    XXH128_hash_t hash = XXH3_128bits_withSeed(part.data, part.size, feed_secret[number]);
    return (struct series_hash){before.low + hash.low64, (before.high + hash.high64) | 1};
}

/* The place that has the hash, or the free one where it belongs. There must be places. */
static inline struct cached_series *series_cache_place(const struct series_cache *cache,
                                                       struct series_hash hash)
{
    for (uint32_t at = (uint32_t)hash.low;; at++) {
        struct cached_series *place = &cache->places[at & (cache->capacity - 1)];
        if ((place->high == hash.high && place->low == (uint32_t)hash.low) || !place->high)
            return place;
    }
}

PREFETCHER series_cache_prefetch(const struct series_cache *cache, struct series_hash hash)
{
    if (cache->count > 0)
        __builtin_prefetch(&cache->places[hash.low & (cache->capacity - 1)]);
}

static inline bool series_cache_find(struct series_cache *cache, struct series_hash hash,
                                     struct feed_series *series)
{
    struct cached_series *place = cache->count ? series_cache_place(cache, hash) : NULL;
    if (!place || !place->high)
        return false;
    *series = (struct feed_series){place->slot, place->is_total ? POINT_TOTAL : POINT_UNTYPED};
    if (!place->used) /* so that most lookups write nothing */
        place->used = true;
    return true;
}

/* Adds a series that was held as POINT_UNTYPED, under a hash that the cache lacks, and takes over
 * the caller's hold on it. Returns false if the cache is full: it evicts nothing. */
bool series_cache_keep(struct series_cache *cache, struct feed *feed, struct series_hash hash,
                       struct feed_series series);

/* Sweeps the next part of the table, and forgets the series there that were not used since the last
 * lap. SERIES_CACHE_SWEEPS_A_LAP calls make a lap. */
void series_cache_sweep(struct series_cache *cache, struct feed *feed);

void series_cache_free(struct series_cache *cache, struct feed *feed);

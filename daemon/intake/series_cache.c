#include "daemon/intake/series_cache.h"

#define FIRST_CAPACITY 64

static size_t cost(const struct feed *feed, uint32_t slot)
{
    return 2 * sizeof(struct cached_series) + intake_key(feed->intake, slot).size;
}

static struct cached_series *place_of(const struct series_cache *cache, struct cached_series series)
{
    return series_cache_place(cache, (struct series_hash){series.low, series.high});
}

static void grow(struct series_cache *cache)
{
    const struct series_cache old = *cache;
    cache->capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
    cache->places = must_zalloc(cache->capacity * sizeof *cache->places);
    for (uint32_t at = 0; at < old.capacity; at++)
        if (old.places[at].high)
            *place_of(cache, old.places[at]) = old.places[at];
    free(old.places);
}

bool series_cache_keep(struct series_cache *cache, struct feed *feed, struct series_hash hash,
                       struct feed_series series)
{
    if (cache->bytes + cost(feed, series.slot) > SERIES_CACHE_MAX_BYTES ||
        series.slot > SLOT_MAX_ID)
        return false;
    if (cache->count >= cache->capacity / 2)
        grow(cache);
    *series_cache_place(cache, hash) = (struct cached_series){
        hash.high, (uint32_t)hash.low, series.slot & SLOT_MAX_ID, series.kind == POINT_TOTAL, true};
    cache->bytes += cost(feed, series.slot);
    cache->count++;
    return true;
}

static void release(struct series_cache *cache, struct feed *feed, struct cached_series *place)
{
    cache->bytes -= cost(feed, place->slot);
    feed_release(feed, (struct feed_series){.slot = place->slot});
    cache->count--;
    *place = (struct cached_series){0};
}

/* A lookup stops at a free place, so the series that follow one are placed anew. */
static void close_gap(struct series_cache *cache, uint32_t gap)
{
    uint32_t mask = cache->capacity - 1;
    for (uint32_t at = (gap + 1) & mask; cache->places[at].high; at = (at + 1) & mask) {
        struct cached_series moved = cache->places[at];
        cache->places[at] = (struct cached_series){0};
        *place_of(cache, moved) = moved;
    }
}

void series_cache_sweep(struct series_cache *cache, struct feed *feed)
{
    uint32_t size = cache->capacity / SERIES_CACHE_SWEEPS_A_LAP;
    uint32_t start = cache->sweeps++ % SERIES_CACHE_SWEEPS_A_LAP * size;
    for (uint32_t at = start; at < start + size; at++) {
        struct cached_series *place = &cache->places[at];
        while (place->high && !place->used) {
            release(cache, feed, place);
            close_gap(cache, at);
        }
        place->used = false;
    }
    if (cache->count == 0)
        series_cache_free(cache, feed);
}

void series_cache_free(struct series_cache *cache, struct feed *feed)
{
    for (uint32_t at = 0; at < cache->capacity; at++)
        if (cache->places[at].high)
            release(cache, feed, &cache->places[at]);
    free(cache->places);
    *cache = (struct series_cache){0};
}

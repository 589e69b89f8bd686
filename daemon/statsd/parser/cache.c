#include "daemon/statsd/parser/cache.h"

#define SPELLING_OVERHEAD_BYTES 64
#define FIRST_SHIFT 26 /* for 64 windows */
#define FEW_SPELLINGS 4096

static size_t cost(size_t size)
{
    return SPELLING_OVERHEAD_BYTES + size;
}

static void release(struct statsd_cache *cache, struct intake *intake, struct spelling *spelling)
{
    cache->count--;
    cache->bytes -= cost(spelling->size);
    intake_release(intake, spelling->slot);
    free(spelling);
}

/* Doubles the table. Spellings stay in order and move apart, so each still finds a place in its
 * window. */
static void grow(struct statsd_cache *cache)
{
    const struct statsd_cache old = *cache;
    cache->shift = old.places ? old.shift - 1 : FIRST_SHIFT;
    cache->places = statsd_cache_window(cache, UINT32_MAX) + STATSD_CACHE_WINDOW;
    cache->hashes = must_zalloc(cache->places * sizeof *cache->hashes);
    cache->spellings = must_zalloc(cache->places * sizeof *cache->spellings);
    for (size_t from = 0, to = 0; from < old.places; from++) {
        if (!old.hashes[from])
            continue;
        to = size_max(to, statsd_cache_window(cache, old.hashes[from]));
        cache->hashes[to] = old.hashes[from];
        cache->spellings[to++] = old.spellings[from];
    }
    free(old.hashes);
    free(old.spellings);
}

/* Where `hash` belongs: the place after those hashes in its window that are no greater. */
static uint32_t find(const struct statsd_cache *cache, uint32_t hash)
{
    uint32_t start = statsd_cache_window(cache, hash), place = start;
    for (uint32_t at = start; at < start + STATSD_CACHE_WINDOW; at++)
        place = cache->hashes[at] - 1 < hash ? at + 1 : place; /* a free place counts as greater */
    return place;
}

static bool is_in_window(const struct statsd_cache *cache, uint32_t place, uint32_t hash)
{
    return place < statsd_cache_window(cache, hash) + STATSD_CACHE_WINDOW;
}

/* Moves the spellings from `place` on along by one, unless one would leave its window. */
static bool vacate(struct statsd_cache *cache, uint32_t place)
{
    uint32_t end = place;
    for (; cache->hashes[end]; end++)
        if (!is_in_window(cache, end + 1, cache->hashes[end]))
            return false;
    for (; end > place; end--) {
        cache->hashes[end] = cache->hashes[end - 1];
        cache->spellings[end] = cache->spellings[end - 1];
    }
    return true;
}

static bool insert(struct statsd_cache *cache, const struct spelling *spelling, struct text text,
                   uint32_t hash)
{
    if (cache->count >= cache->places / 2)
        grow(cache);
    uint32_t place = find(cache, hash);
    /* Of two spellings with one hash, the second stays out: a lookup would never reach it. */
    if (place > 0 && cache->hashes[place - 1] == hash) {
        cache->spellings[place - 1]->used = true;
        return false;
    }
    if (cache->bytes + cost(text.size) > STATSD_CACHE_MAX_BYTES ||
        !is_in_window(cache, place, hash) || !vacate(cache, place))
        return false;
    struct spelling *made = must_alloc(sizeof *made + text.size);
    *made = *spelling;
    made->size = (uint16_t)text.size;
    made->is_plain =
        (made->type == STATSD_TIMING || made->type == STATSD_COUNTER) && made->weight == 1;
    made->used = true;
    memcpy(made->text, text.data, text.size);
    cache->hashes[place] = hash;
    cache->spellings[place] = made;
    cache->bytes += cost(text.size);
    cache->count++;
    return true;
}

void statsd_cache_keep(struct statsd_cache *cache, struct intake *intake,
                       const struct spelling *spelling, struct text text, uint32_t hash)
{
    if (hash == 0 || !insert(cache, spelling, text, hash))
        intake_release(intake, spelling->slot);
}

void statsd_cache_sweep(struct statsd_cache *cache, struct intake *intake)
{
    uint64_t places = cache->places, part = cache->sweeps++ % STATSD_CACHE_SWEEPS_A_LAP;
    uint64_t end = places * (part + 1) / STATSD_CACHE_SWEEPS_A_LAP;
    for (uint64_t at = places * part / STATSD_CACHE_SWEEPS_A_LAP; at < end; at++) {
        struct spelling *spelling = cache->spellings[at];
        if (spelling && spelling->used) {
            spelling->used = false;
        } else if (spelling) {
            release(cache, intake, spelling);
            cache->spellings[at] = NULL;
            cache->hashes[at] = 0;
        }
    }
    if (cache->count == 0)
        statsd_cache_free(cache, intake);
}

void statsd_cache_follow_removals(struct statsd_cache *cache, struct intake *intake)
{
    const struct snapshot *snapshot = intake->snapshot;
    if (cache->removals != snapshot->removals &&
        cache->count > 2 * snapshot->series_count + FEW_SPELLINGS)
        statsd_cache_free(cache, intake);
    cache->removals = snapshot->removals;
}

void statsd_cache_free(struct statsd_cache *cache, struct intake *intake)
{
    for (uint32_t at = 0; at < cache->places; at++)
        if (cache->spellings[at])
            release(cache, intake, cache->spellings[at]);
    free(cache->hashes);
    free(cache->spellings);
    cache->hashes = NULL;
    cache->spellings = NULL;
    cache->places = 0;
}

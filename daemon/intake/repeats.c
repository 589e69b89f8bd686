#include "daemon/intake/repeats.h"

#include <math.h>

/* Nearly every point is new, and finding that out should miss the cache once. So a generation is a
 * list of its points and a table of groups, each one cache line. An entry of a group has a point's
 * place in the list and a tag from its hash. A point whose group is full goes to the next. */
#define GROUP_ENTRIES 16
#define GROUP_MEAN_POINTS 12 /* in a table that is about to grow */
#define FIRST_GROUPS 16
#define PLACE_BITS 19
#define PLACE_MASK ((1u << PLACE_BITS) - 1)
#define LOOKAHEAD 32
_Static_assert(REPEATS_POINTS <= PLACE_MASK, "each place fits");

struct repeat_group {
    uint32_t entries[GROUP_ENTRIES]; /* those in use come first, and the others are 0 */
};

struct repeat {
    uint64_t hash;
    uint32_t delivery, delete_count;
};

static uint32_t tag_of(uint64_t hash)
{
    uint32_t tag = (uint32_t)(hash >> 32) >> PLACE_BITS;
    return tag + (tag == 0);
}

/* Returns the point with this hash. If there is none, it sets `*vacancy` to the entry for it. */
static inline const struct repeat *find(const struct generation *generation, uint64_t hash,
                                        uint32_t **vacancy)
{
    for (size_t at = hash;; at++) {
        uint32_t *entries = generation->groups[at & (generation->group_count - 1)].entries;
        uint32_t matches = 0, unused = 0;
#pragma GCC unroll 1 /* so that the compiler uses vectors */
        for (size_t i = 0; i < GROUP_ENTRIES; i++) {
            matches += entries[i] >> PLACE_BITS == tag_of(hash);
            unused += entries[i] == 0;
        }
        for (size_t i = 0; __builtin_expect(matches > 0, false) && i < GROUP_ENTRIES - unused; i++)
            if (entries[i] >> PLACE_BITS == tag_of(hash) &&
                generation->points[entries[i] & PLACE_MASK].hash == hash)
                return &generation->points[entries[i] & PLACE_MASK];
        if (unused > 0) {
            *vacancy = &entries[GROUP_ENTRIES - unused];
            return NULL;
        }
    }
}

static void insert(struct generation *generation, uint32_t *vacancy, struct repeat point)
{
    *vacancy = tag_of(point.hash) << PLACE_BITS | generation->count;
    generation->points[generation->count++] = point;
}

PREFETCHER prefetch_group(const struct generation *generation, uint64_t hash)
{
    if (generation->count > 0)
        __builtin_prefetch(&generation->groups[hash & (generation->group_count - 1)]);
}

static void drop(struct generation *generation)
{
    free(generation->groups);
    free(generation->points);
    *generation = (struct generation){0};
}

static void empty(struct generation *generation)
{
    memset(generation->groups, 0, generation->group_count * sizeof *generation->groups);
    generation->count = 0;
}

static void resize(struct generation *generation, uint32_t group_count)
{
    uint32_t count = generation->count, *vacancy;
    free(generation->groups);
    generation->group_count = group_count;
    generation->groups = must_alloc_aligned(group_count * sizeof *generation->groups);
    generation->points = must_realloc(generation->points, (size_t)group_count * GROUP_MEAN_POINTS *
                                                              sizeof *generation->points);
    empty(generation);
    for (uint32_t i = 0; i < count; i++)
        if (!find(generation, generation->points[i].hash, &vacancy))
            insert(generation, vacancy, generation->points[i]);
}

/* A full generation is followed by one of its size, in the memory of the one that is dropped. */
static void make_room(struct repeats *repeats, int64_t now_ms)
{
    struct generation *newer = &repeats->newer;
    if (newer->count == REPEATS_POINTS) {
        struct generation dropped = repeats->older;
        repeats->older = *newer;
        *newer = dropped;
        if (newer->group_count == repeats->older.group_count) {
            empty(newer);
        } else {
            drop(newer);
            resize(newer, repeats->older.group_count);
        }
    }
    if (newer->count == 0) {
        newer->began_ms = now_ms;
        newer->latest = -INFINITY;
    }
    if (newer->count >= newer->group_count * GROUP_MEAN_POINTS)
        resize(newer, newer->group_count ? 2 * newer->group_count : FIRST_GROUPS);
}

/* Senders' timestamps mostly rise, so most points are too new for the older generation. */
static bool older_may_have(const struct repeats *repeats, const struct dated_hashes *hashes)
{
    return repeats->older.count > 0 && hashes->earliest <= repeats->older.latest;
}

/* Returns the delivery that had the point first. */
static uint32_t note(struct repeats *repeats, const struct dated_hashes *hashes, uint64_t hash,
                     uint32_t delivery, struct hashes *noted)
{
    uint32_t *vacancy, *unused;
    const struct repeat *known = find(&repeats->newer, hash, &vacancy);
    if (known)
        return known->delivery;
    known = older_may_have(repeats, hashes) ? find(&repeats->older, hash, &unused) : NULL;
    struct repeat first = known ? *known : (struct repeat){hash, delivery, hashes->delete_count};
    insert(&repeats->newer, vacancy, first);
    if (hashes->latest > repeats->newer.latest)
        repeats->newer.latest = hashes->latest;
    if (noted)
        vec_push(noted, hash);
    return first.delivery;
}

void repeats_find(struct repeats *repeats, struct dated_hashes hashes, uint32_t delivery,
                  int64_t now_ms, bool *is_repeat, struct hashes *noted)
{
    for (size_t i = 0, fetched = 0; i < hashes.count; i++) {
        for (; fetched < size_min(hashes.count, i + LOOKAHEAD); fetched++) {
            prefetch_group(&repeats->newer, hashes.at[fetched]);
            if (older_may_have(repeats, &hashes))
                prefetch_group(&repeats->older, hashes.at[fetched]);
        }
        make_room(repeats, now_ms);
        is_repeat[i] = note(repeats, &hashes, hashes.at[i], delivery, noted) != delivery;
    }
}

bool repeats_has(const struct repeats *repeats, uint64_t hash, uint32_t *delete_count)
{
    uint32_t *unused;
    const struct repeat *known = repeats->newer.count ? find(&repeats->newer, hash, &unused) : NULL;
    if (!known && repeats->older.count)
        known = find(&repeats->older, hash, &unused);
    if (known)
        *delete_count = known->delete_count;
    return known;
}

/* Each generation stays for REPEATS_MS after the newer one has begun, and so after its own end. */
void repeats_expire(struct repeats *repeats, int64_t now_ms)
{
    repeats->newer.began_ms = int64_min(repeats->newer.began_ms, now_ms);
    if (now_ms - repeats->newer.began_ms < REPEATS_MS)
        return;
    drop(&repeats->older);
    repeats->older = repeats->newer;
    repeats->newer = (struct generation){.began_ms = now_ms};
}

void repeats_free(struct repeats *repeats)
{
    drop(&repeats->newer);
    drop(&repeats->older);
}

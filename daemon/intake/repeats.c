#include "daemon/intake/repeats.h"

#include <math.h>

/* Nearly every point is new, and must be looked for in both generations. So a generation is a table
 * of groups, each with 16 bits of its points' hashes in one cache line. A new point reads only
 * those. A point whose group is full goes to the next. */
#define GROUP_PLACES 31
#define GROUP_MEAN_POINTS 24 /* in a table that is about to grow */
#define FIRST_GROUPS 8
#define LOOKAHEAD 16

struct repeat_group {
    union {
        struct {
            uint16_t tags[GROUP_PLACES];
            uint16_t count;
        };
        uint16_t words[GROUP_PLACES + 1];
    };
};
_Static_assert(sizeof(struct repeat_group) == 64, "a group is one cache line");

struct __attribute__((packed)) repeat {
    uint32_t low;
    uint16_t middle; /* with the tag, these are the hash */
    uint32_t delivery;
};

static uint16_t tag_of(uint64_t hash)
{
    return (uint16_t)(hash >> 48);
}

static uint64_t hash_at(const struct generation *generation, size_t group, size_t place)
{
    const struct repeat *point = &generation->points[group * GROUP_PLACES + place];
    return (uint64_t)generation->groups[group].tags[place] << 48 | (uint64_t)point->middle << 32 |
           point->low;
}

/* It compares the count too, so that the compiler can use whole vectors. */
static inline bool may_have(const struct repeat_group *group, uint16_t tag)
{
    uint16_t matches = 0;
    for (size_t i = 0; i < LENGTH(group->words); i++)
        matches |= group->words[i] == tag ? UINT16_MAX : 0;
    return matches;
}

static inline const struct repeat *find(const struct generation *generation, uint64_t hash)
{
    for (size_t at = hash; generation->count > 0; at++) {
        at &= generation->group_count - 1;
        const struct repeat_group *group = &generation->groups[at];
        if (__builtin_expect(may_have(group, tag_of(hash)), false))
            for (size_t place = 0; place < group->count; place++)
                if (hash_at(generation, at, place) == hash)
                    return &generation->points[at * GROUP_PLACES + place];
        if (group->count < GROUP_PLACES)
            break;
    }
    return NULL;
}

static inline void insert(struct generation *generation, uint64_t hash, uint32_t delivery)
{
    size_t mask = generation->group_count - 1, at = hash & mask;
    while (generation->groups[at].count == GROUP_PLACES)
        at = (at + 1) & mask;
    size_t place = generation->groups[at].count++;
    generation->groups[at].tags[place] = tag_of(hash);
    generation->points[at * GROUP_PLACES + place] =
        (struct repeat){(uint32_t)hash, (uint16_t)(hash >> 32), delivery};
    generation->count++;
}

PREFETCHER prefetch_group(const struct generation *generation, uint64_t hash)
{
    if (generation->count > 0)
        __builtin_prefetch(&generation->groups[hash & (generation->group_count - 1)]);
}

PREFETCHER prefetch_free_place(const struct generation *generation, uint64_t hash)
{
    size_t at = hash & (generation->group_count - 1);
    if (generation->count > 0)
        __builtin_prefetch(&generation->points[at * GROUP_PLACES + generation->groups[at].count]);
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
    struct generation old = *generation;
    generation->group_count = group_count;
    generation->groups = must_alloc_aligned(group_count * sizeof *old.groups);
    generation->points = must_alloc((size_t)group_count * GROUP_PLACES * sizeof *old.points);
    empty(generation);
    for (size_t at = 0; at < old.group_count; at++)
        for (size_t place = 0; place < old.groups[at].count; place++)
            insert(generation, hash_at(&old, at, place),
                   old.points[at * GROUP_PLACES + place].delivery);
    drop(&old);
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
    return hashes->earliest <= repeats->older.latest;
}

/* Returns the delivery that had the point first. */
static uint32_t note(struct repeats *repeats, const struct dated_hashes *hashes, size_t i,
                     uint32_t delivery, int64_t now_ms)
{
    make_room(repeats, now_ms);
    const struct repeat *known = find(&repeats->newer, hashes->at[i]);
    if (known)
        return known->delivery;
    known = older_may_have(repeats, hashes) ? find(&repeats->older, hashes->at[i]) : NULL;
    uint32_t first = known ? known->delivery : delivery;
    insert(&repeats->newer, hashes->at[i], first);
    if (hashes->latest > repeats->newer.latest)
        repeats->newer.latest = hashes->latest;
    return first;
}

size_t repeats_find(struct repeats *repeats, struct dated_hashes hashes, uint32_t delivery,
                    int64_t now_ms, bool *is_repeat)
{
    size_t found = 0;
    for (size_t i = 0, fetched = 0; i < hashes.count; i++) {
        for (; fetched < size_min(hashes.count, i + 2 * LOOKAHEAD); fetched++) {
            prefetch_group(&repeats->newer, hashes.at[fetched]);
            if (older_may_have(repeats, &hashes))
                prefetch_group(&repeats->older, hashes.at[fetched]);
        }
        if (i + LOOKAHEAD < hashes.count)
            prefetch_free_place(&repeats->newer, hashes.at[i + LOOKAHEAD]);
        is_repeat[i] = note(repeats, &hashes, i, delivery, now_ms) != delivery;
        found += is_repeat[i];
    }
    return found;
}

/* Each generation stays for REPEATS_MS after the newer one has begun, and so after its own end. */
void repeats_expire(struct repeats *repeats, int64_t now_ms)
{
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

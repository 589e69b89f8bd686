#include "daemon/intake/repeats.h"

#include <math.h>

#include "daemon/replica/deletes.h"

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

/* A note is a hash, with this bit if the point was refused. So the hashes here never have it. */
#define REFUSED_BIT (UINT64_C(1) << 32)

#define DELIVERY_MASK ((1u << 23) - 1)
#define FROM_NOTHING 511u
_Static_assert(DELETES_KEPT < FROM_NOTHING, "a rise that does not fit is past all kept deletes");

struct repeat {
    uint64_t hash;
    int32_t delete_count;
    unsigned delivery : 23; /* the last that raised the delete count */
    unsigned rise : 9;      /* by this much, or FROM_NOTHING */
};

static uint32_t tag_of(uint64_t hash)
{
    uint32_t tag = (uint32_t)(hash >> 32) >> PLACE_BITS;
    return tag + (tag == 0);
}

/* Returns the point with this hash. If there is none, it sets `*vacancy` to the entry for it. */
static inline struct repeat *find(const struct generation *generation, uint64_t hash,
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

/* Returns the point in the newer generation, to which it adds one that is not there. */
static inline struct repeat *renew(struct repeats *repeats, const struct dated_hashes *hashes,
                                   uint64_t hash, int64_t now_ms, bool *is_added)
{
    make_room(repeats, now_ms);
    struct generation *newer = &repeats->newer;
    uint32_t *vacancy, *unused;
    struct repeat *known = find(newer, hash, &vacancy);
    *is_added = !known;
    if (known)
        return known;
    known = older_may_have(repeats, hashes) ? find(&repeats->older, hash, &unused) : NULL;
    insert(newer, vacancy, known ? *known : (struct repeat){hash, .delete_count = NOT_COUNTED});
    if (hashes->latest > newer->latest)
        newer->latest = hashes->latest;
    return &newer->points[newer->count - 1];
}

static int32_t count_before(const struct repeat *point, uint32_t delivery)
{
    if (point->delivery != delivery)
        return point->delete_count;
    return point->rise == FROM_NOTHING ? NOT_COUNTED : point->delete_count - (int32_t)point->rise;
}

/* Returns whether the delete count has risen. */
static bool count_point(struct repeat *point, uint32_t delivery, int32_t delete_count)
{
    bool is_counted = point->delete_count != NOT_COUNTED;
    if (is_counted && (point->delivery == delivery || point->delete_count >= delete_count))
        return false;
    size_t rise = size_min((size_t)(delete_count - point->delete_count), FROM_NOTHING - 1);
    *point = (struct repeat){point->hash, delete_count, delivery & DELIVERY_MASK,
                             is_counted ? rise & FROM_NOTHING : FROM_NOTHING};
    return true;
}

void repeats_count(struct repeats *repeats, struct dated_hashes hashes, uint32_t delivery,
                   int64_t now_ms, int32_t *before, struct repeat_notes *notes)
{
    delivery &= DELIVERY_MASK;
    for (size_t i = 0, fetched = 0; i < hashes.count; i++) {
        for (; fetched < size_min(hashes.count, i + LOOKAHEAD); fetched++) {
            prefetch_group(&repeats->newer, hashes.at[fetched]);
            if (older_may_have(repeats, &hashes))
                prefetch_group(&repeats->older, hashes.at[fetched]);
        }
        bool is_added;
        struct repeat *point =
            renew(repeats, &hashes, hashes.at[i] & ~REFUSED_BIT, now_ms, &is_added);
        if (count_point(point, delivery, hashes.delete_count) || is_added)
            vec_push(notes, point->hash);
        before[i] = count_before(point, delivery);
    }
}

void repeats_refuse(struct repeats *repeats, uint64_t hash, double unix_seconds, int64_t now_ms,
                    struct repeat_notes *notes)
{
    struct dated_hashes time = {.earliest = unix_seconds, .latest = unix_seconds};
    renew(repeats, &time, hash & ~REFUSED_BIT, now_ms, &(bool){0})->delete_count = NOT_COUNTED;
    vec_push(notes, hash | REFUSED_BIT);
}

static struct repeat *find_in_both(const struct repeats *repeats, uint64_t note)
{
    uint32_t *unused;
    uint64_t hash = note & ~REFUSED_BIT;
    struct repeat *known = repeats->newer.count ? find(&repeats->newer, hash, &unused) : NULL;
    return known || repeats->older.count == 0 ? known : find(&repeats->older, hash, &unused);
}

bool repeats_has(const struct repeats *repeats, uint64_t hash)
{
    return find_in_both(repeats, hash) != NULL;
}

bool repeats_outlive(struct repeats *repeats, uint64_t note, int32_t delete_count)
{
    struct repeat *known = note & REFUSED_BIT ? NULL : find_in_both(repeats, note);
    if (!known || known->delete_count == NOT_COUNTED || known->delete_count >= delete_count)
        return false;
    known->delete_count = delete_count;
    return true;
}

size_t repeat_notes_bound(struct repeat_notes *notes)
{
    size_t dropped = notes->count >= (size_t)2 * REPEATS_POINTS ? notes->count - REPEATS_POINTS : 0;
    vec_remove(notes, 0, dropped);
    return dropped;
}

/* A restored point has the delivery 0. A process's own begin at 1, and come to 0 in 23 bits only
 * long after it has forgotten those. */
void repeats_restore(struct repeats *repeats, uint64_t note, int32_t delete_count)
{
    const struct dated_hashes any_time = {.earliest = -INFINITY, .latest = INFINITY};
    struct repeat *point = renew(repeats, &any_time, note & ~REFUSED_BIT, INT64_MAX, &(bool){0});
    *point = (struct repeat){point->hash,
                             .delete_count = note & REFUSED_BIT ? NOT_COUNTED : delete_count};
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

#include "daemon/intake/repeats.h"

#define FIRST_CAPACITY 256
#define LOOKAHEAD 16

struct __attribute__((packed)) repeat {
    uint64_t hash; /* 0: the place is free */
    uint32_t delivery;
};

/* The place that has the hash, or the free one where it belongs. */
static struct repeat *place_of(const struct generation *generation, uint64_t hash)
{
    uint32_t mask = generation->capacity - 1, at = (uint32_t)hash & mask;
    while (generation->places[at].hash != 0 && generation->places[at].hash != hash)
        at = (at + 1) & mask;
    return &generation->places[at];
}

PREFETCHER prefetch(const struct generation *generation, uint64_t hash)
{
    if (generation->capacity > 0)
        __builtin_prefetch(&generation->places[(uint32_t)hash & (generation->capacity - 1)]);
}

static void resize(struct generation *generation, uint32_t capacity)
{
    const struct generation old = *generation;
    generation->capacity = capacity;
    generation->places = must_zalloc(capacity * sizeof *old.places);
    for (uint32_t at = 0; at < old.capacity; at++)
        if (old.places[at].hash != 0)
            *place_of(generation, old.places[at].hash) = old.places[at];
    free(old.places);
}

/* A full generation is followed by one of its size, in the memory of the one that is dropped. */
static void make_room(struct repeats *repeats, int64_t now_ms)
{
    struct generation *newer = &repeats->newer;
    if (newer->count == REPEATS_POINTS) {
        struct generation dropped = repeats->older;
        repeats->older = *newer;
        if (dropped.capacity == newer->capacity) {
            memset(dropped.places, 0, dropped.capacity * sizeof *dropped.places);
            *newer = (struct generation){dropped.places, dropped.capacity, 0, 0};
        } else {
            free(dropped.places);
            *newer = (struct generation){0};
            resize(newer, repeats->older.capacity);
        }
    }
    if (newer->count == 0)
        newer->began_ms = now_ms;
    if (newer->count >= newer->capacity / 4 * 3)
        resize(newer, newer->capacity ? 2 * newer->capacity : FIRST_CAPACITY);
}

static bool note(struct repeats *repeats, struct repeat point, int64_t now_ms)
{
    make_room(repeats, now_ms);
    struct repeat *place = place_of(&repeats->newer, point.hash);
    if (place->hash == 0) {
        const struct repeat *older =
            repeats->older.count ? place_of(&repeats->older, point.hash) : NULL;
        *place = older && older->hash != 0 ? *older : point;
        repeats->newer.count++;
    }
    return place->delivery != point.delivery;
}

size_t repeats_find(struct repeats *repeats, const uint64_t *hashes, size_t count,
                    uint32_t delivery, int64_t now_ms, bool *is_repeat)
{
    size_t found = 0;
    for (size_t i = 0, fetched = 0; i < count; i++) {
        for (; fetched < size_min(count, i + LOOKAHEAD); fetched++) {
            prefetch(&repeats->newer, hashes[fetched]);
            prefetch(&repeats->older, hashes[fetched]);
        }
        is_repeat[i] = note(repeats, (struct repeat){hashes[i] + !hashes[i], delivery}, now_ms);
        found += is_repeat[i];
    }
    return found;
}

/* Each generation stays for REPEATS_MS after the newer one has begun, and so after its own end. */
void repeats_expire(struct repeats *repeats, int64_t now_ms)
{
    if (now_ms - repeats->newer.began_ms < REPEATS_MS)
        return;
    free(repeats->older.places);
    repeats->older = repeats->newer;
    repeats->newer = (struct generation){.began_ms = now_ms};
}

void repeats_free(struct repeats *repeats)
{
    free(repeats->newer.places);
    free(repeats->older.places);
    *repeats = (struct repeats){0};
}

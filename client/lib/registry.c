#include "client/lib/registry.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Released series stay cached up to this total size, so that a push by name finds its series
 * already defined. */
#define RELEASED_CACHE_BYTES (512u << 10)

struct entry {
    char *key;
    uint64_t opens;
    uint32_t key_size, hash;
    uint32_t next_in_bucket, next_replaced;
    uint32_t older, newer; /* while released */
    bool replaced;
};

static size_t entry_bytes(const struct entry *entry)
{
    return sizeof(struct slot) + sizeof *entry + entry->key_size;
}

struct text registry_key(const struct registry *registry, uint32_t id)
{
    return (struct text){registry->entries[id].key, registry->entries[id].key_size};
}

static uint32_t *bucket_of(const struct registry *registry, uint32_t hash)
{
    return &registry->buckets[hash & (registry->capacity - 1)];
}

static uint32_t find(const struct registry *registry, struct text key, uint32_t hash)
{
    uint32_t id = registry->count ? *bucket_of(registry, hash) : NO_ID;
    while (id != NO_ID &&
           !(registry->entries[id].hash == hash && text_equal(registry_key(registry, id), key)))
        id = registry->entries[id].next_in_bucket;
    return id;
}

static void bucket_add(struct registry *registry, uint32_t id)
{
    uint32_t *bucket = bucket_of(registry, registry->entries[id].hash);
    registry->entries[id].next_in_bucket = *bucket;
    *bucket = id;
}

static void bucket_remove(struct registry *registry, uint32_t id)
{
    uint32_t *link = bucket_of(registry, registry->entries[id].hash);
    while (*link != id)
        link = &registry->entries[*link].next_in_bucket;
    *link = registry->entries[id].next_in_bucket;
}

static bool grow(struct registry *registry)
{
    uint32_t capacity = registry->capacity ? 2 * registry->capacity : 16;
    struct slot *slots = realloc(registry->slots, capacity * sizeof *slots);
    if (!slots)
        return false;
    registry->slots = slots;
    struct entry *entries = realloc(registry->entries, capacity * sizeof *entries);
    if (!entries)
        return false;
    registry->entries = entries;
    uint32_t *buckets = realloc(registry->buckets, capacity * sizeof *buckets);
    if (!buckets)
        return false;
    registry->buckets = memset(buckets, 0xff, capacity * sizeof *buckets);
    registry->capacity = capacity;
    for (uint32_t id = 0; id < registry->count; id++)
        bucket_add(registry, id);
    return true;
}

/* Takes a slot off the released list, under its next generation, which is never 0. */
static void revive(struct registry *registry, uint32_t id)
{
    struct entry *entries = registry->entries, *entry = &entries[id];
    *(entry->older == NO_ID ? &registry->oldest : &entries[entry->older].newer) = entry->newer;
    *(entry->newer == NO_ID ? &registry->newest : &entries[entry->newer].older) = entry->older;
    registry->released_bytes -= entry_bytes(entry);

    welford_series next = (registry->slots[id].series ^ 1) + CONNECTION_MAX_IDS;
    registry->slots[id].series = next < CONNECTION_MAX_IDS ? next + CONNECTION_MAX_IDS : next;
}

void registry_release(struct registry *registry, welford_series series)
{
    uint32_t id = series_id(series);
    struct entry *entry = &registry->entries[id];
    if (--entry->opens > 0)
        return;
    /* This flips a bit of the id, so that registry_has matches no series in this slot. */
    registry->slots[id].series ^= 1;
    entry->older = registry->newest;
    entry->newer = NO_ID;
    *(entry->older == NO_ID ? &registry->oldest : &registry->entries[entry->older].newer) = id;
    registry->newest = id;
    registry->released_bytes += entry_bytes(entry);
}

static uint32_t reuse_oldest(struct registry *registry)
{
    uint32_t id = registry->oldest;
    struct entry *entry = &registry->entries[id];
    revive(registry, id);
    bucket_remove(registry, id);
    free(entry->key);
    if (id < registry->defined && !entry->replaced) {
        entry->replaced = true;
        entry->next_replaced = registry->replaced;
        registry->replaced = id;
    }
    return id;
}

static uint32_t add_slot(struct registry *registry)
{
    uint32_t id = registry->count++;
    registry->slots[id] = (struct slot){.series = CONNECTION_MAX_IDS + id};
    registry->entries[id] = (struct entry){0};
    return id;
}

static bool oldest_is_settled(const struct registry *registry, uint64_t settled)
{
    if (registry->oldest == NO_ID)
        return false;
    const struct slot *slot = &registry->slots[registry->oldest];
    return slot->staged == 0 && slot->last_serial <= settled;
}

welford_status registry_open(struct registry *registry, struct text key, uint64_t settled,
                             size_t max_released_bytes, welford_series *series)
{
    uint32_t hash = (uint32_t)XXH3_64bits(key.data, key.size), id = find(registry, key, hash);
    if (id == NO_ID) {
        bool at_limit = registry->count == CONNECTION_MAX_IDS;
        bool reuse = (at_limit || registry->released_bytes > RELEASED_CACHE_BYTES) &&
                     oldest_is_settled(registry, settled);
        if (!reuse && (at_limit || registry->released_bytes > max_released_bytes))
            return WELFORD_FULL;
        if (!reuse && registry->count == registry->capacity && !grow(registry))
            return WELFORD_NO_MEMORY;
        char *copy = malloc(key.size);
        if (!copy)
            return WELFORD_NO_MEMORY;
        id = reuse ? reuse_oldest(registry) : add_slot(registry);
        struct entry *entry = &registry->entries[id];
        entry->key = memcpy(copy, key.data, key.size);
        entry->key_size = (uint32_t)key.size;
        entry->hash = hash;
        bucket_add(registry, id);
    } else if (registry->entries[id].opens == 0) {
        revive(registry, id);
    }
    registry->entries[id].opens++;
    *series = registry->slots[id].series;
    return WELFORD_OK;
}

uint32_t registry_take_undefined(struct registry *registry)
{
    uint32_t id = registry->replaced;
    if (id == NO_ID)
        return registry->defined < registry->count ? registry->defined++ : NO_ID;
    registry->replaced = registry->entries[id].next_replaced;
    registry->entries[id].replaced = false;
    return id;
}

void registry_undefine_all(struct registry *registry)
{
    while (registry->replaced != NO_ID)
        registry_take_undefined(registry);
    registry->defined = 0;
}

void registry_free(struct registry *registry)
{
    for (uint32_t id = 0; id < registry->count; id++)
        free(registry->entries[id].key);
    free(registry->slots);
    free(registry->entries);
    free(registry->buckets);
}

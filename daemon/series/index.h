/* A hash index from a key's text to its id. It owns no keys. All zero is empty. */
#pragma once

#include <stdint.h>

#include "daemon/base/alloc.h"
#include "proto/text.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define NO_ID UINT32_MAX

struct key {
    uint32_t id; /* in the table that owns the key */
    uint16_t size;
    char data[]; /* ends in NUL */
};

struct index_entry {
    const struct key *key;
    uint32_t hash, id;
};

struct index {
    struct index_entry *entries;
    uint32_t mask, count;
};

/* The hash's secret, so that a sender cannot choose keys that collide. It is set once, before any
 * index is used. */
extern uint8_t index_secret[XXH3_SECRET_DEFAULT_SIZE];

static inline uint32_t index_hash(struct text text)
{
    return (uint32_t)XXH3_64bits_withSecret(text.data, text.size, index_secret,
                                            sizeof index_secret);
}

static inline size_t key_bytes(struct text text)
{
    return offsetof(struct key, data) + text.size + 1;
}

/* How many series a key counts as under --max-series, so that the cap also bounds memory. */
#define KEY_COST_BYTES 256

static inline uint32_t key_cost(const struct key *key)
{
    return (key->size + (uint32_t)KEY_COST_BYTES - 1) / KEY_COST_BYTES;
}

/* Makes a key in `memory`, which must have key_bytes(text) bytes. */
struct key *key_place(void *memory, struct text text, uint32_t id);

static inline struct text key_view(const struct key *key)
{
    return (struct text){key->data, key->size};
}

static inline const struct index_entry *index_find_entry(const struct index *index,
                                                         struct text text, uint32_t hash)
{
    if (index->count == 0)
        return NULL;
    for (uint32_t at = hash & index->mask; index->entries[at].key; at = (at + 1) & index->mask) {
        const struct index_entry *entry = &index->entries[at];
        if (entry->hash == hash && text_equal(key_view(entry->key), text))
            return entry;
    }
    return NULL;
}

static inline uint32_t index_find(const struct index *index, struct text text, uint32_t hash)
{
    const struct index_entry *entry = index_find_entry(index, text, hash);
    return entry ? entry->id : NO_ID;
}

/* A lookup misses the cache twice: for the entry and for the key. To overlap the misses of a group
 * of hashes, call index_prefetch_entry for all of them, and then index_prefetch_key. */
PREFETCHER index_prefetch_entry(const struct index *index, uint32_t hash)
{
    if (index->count)
        __builtin_prefetch(&index->entries[hash & index->mask]);
}

/* Returns the id that the lookup will most likely give, or NO_ID. */
static inline uint32_t index_prefetch_key(const struct index *index, uint32_t hash)
{
    if (index->count == 0)
        return NO_ID;
    for (uint32_t at = hash & index->mask; index->entries[at].key; at = (at + 1) & index->mask) {
        const struct index_entry *entry = &index->entries[at];
        if (entry->hash == hash) {
            __builtin_prefetch(entry->key);
            __builtin_prefetch((const char *)entry->key + 48);
            return entry->id;
        }
    }
    return NO_ID;
}

/* Adds a key that the index does not have yet. A lookup will give `key->id`. */
void index_insert(struct index *index, const struct key *key, uint32_t hash);
void index_remove(struct index *index, const struct key *key);

/* Points the entry of `key` at `copy`, which has the same text. The entry keeps its id, whatever
 * the id in `copy`. */
void index_replace(struct index *index, const struct key *key, const struct key *copy);

void index_free(struct index *index);

#include "daemon/series/index.h"

#include <assert.h>

#include "daemon/base/alloc.h"

uint8_t index_secret[XXH3_SECRET_DEFAULT_SIZE];

struct key *key_place(void *memory, struct text text, uint32_t id)
{
    assert(text.size > 0 && text.size <= UINT16_MAX);
    struct key *key = memory;
    key->id = id;
    key->size = (uint16_t)text.size;
    memcpy(key->data, text.data, text.size);
    key->data[text.size] = '\0';
    return key;
}

static void place(struct index *index, struct index_entry entry)
{
    uint32_t at = entry.hash & index->mask;
    while (index->entries[at].key)
        at = (at + 1) & index->mask;
    index->entries[at] = entry;
}

static void index_grow(struct index *index)
{
    struct index old = *index;
    index->mask = old.entries ? 2 * old.mask + 1 : 7;
    index->entries = must_zalloc((index->mask + (size_t)1) * sizeof *index->entries);
    for (uint32_t at = 0; old.entries && at <= old.mask; at++)
        if (old.entries[at].key)
            place(index, old.entries[at]);
    free(old.entries);
}

void index_insert(struct index *index, const struct key *key, uint32_t hash)
{
    if (!index->entries || index->count >= index->mask / 8 * 5 + 4)
        index_grow(index);
    place(index, (struct index_entry){key, hash, key->id});
    index->count++;
}

static uint32_t place_of(const struct index *index, const struct key *key)
{
    uint32_t at = index_hash(key_view(key)) & index->mask;
    while (index->entries[at].key != key)
        at = (at + 1) & index->mask;
    return at;
}

void index_replace(struct index *index, const struct key *key, const struct key *copy)
{
    index->entries[place_of(index, key)].key = copy;
}

void index_remove(struct index *index, const struct key *key)
{
    uint32_t mask = index->mask, gap = place_of(index, key);
    /* Moving later entries back leaves no tombstones, so churn does not slow lookups. */
    for (uint32_t at = (gap + 1) & mask; index->entries[at].key; at = (at + 1) & mask) {
        if (((at - index->entries[at].hash) & mask) >= ((at - gap) & mask)) {
            index->entries[gap] = index->entries[at];
            gap = at;
        }
    }
    index->entries[gap].key = NULL;
    index->count--;
}

void index_free(struct index *index)
{
    free(index->entries);
    *index = (struct index){0};
}

/* One worker's memory of how its StatsD lines are spelled. A spelling is a line without its value,
 * such as "t:|ms|@0.5|#a:b", and settles all else about a sample. Each holds its slot in the
 * intake. All zero is empty. */
#pragma once

#include "daemon/ingest/intake.h"
#include "daemon/ingest/statsd_line.h"

#define STATSD_CACHE_MAX_BYTES (64u << 20)
#define STATSD_CACHE_SWEEPS_A_LAP 64

/* Its text follows it in memory, as a struct key whose id is the slot. */
struct spelling {
    double weight;
    enum statsd_type type;
    bool used; /* since the sweep last came by */
};

struct statsd_cache {
    struct index index;
    size_t bytes;
    uint32_t sweeps;
    uint32_t removals; /* the snapshot's, when it last looked */
};

static inline const struct key *spelling_key(const struct spelling *spelling)
{
    return (const struct key *)(const void *)(spelling + 1);
}

static inline struct spelling *spelling_of(const struct key *key)
{
    return (struct spelling *)(void *)key - 1;
}

/* The entry of the first spelling with this hash, whose text is yet to be compared; or NULL. */
static inline const struct index_entry *statsd_cache_guess(const struct statsd_cache *cache,
                                                           uint32_t hash)
{
    const struct index *index = &cache->index;
    if (index->count == 0)
        return NULL;
    /* The first step takes no branch. The table is sparse, so a second is rare. */
    uint32_t at = (hash + (index->entries[hash & index->mask].hash != hash)) & index->mask;
    for (; index->entries[at].key; at = (at + 1) & index->mask)
        if (index->entries[at].hash == hash)
            return &index->entries[at];
    return NULL;
}

/* Sees that the cache has this spelling, if it has room. Takes over a hold on `slot`. */
void statsd_cache_keep(struct statsd_cache *cache, struct intake *intake, struct text text,
                       struct spelling spelling, uint32_t slot);

/* Goes on round the cache, and forgets the spellings that were not used in the last lap. */
void statsd_cache_sweep(struct statsd_cache *cache, struct intake *intake);

/* Starts over if series were removed and the cache is mostly of such. The sweep alone would keep a
 * minute of short-lived series. */
void statsd_cache_follow_removals(struct statsd_cache *cache, struct intake *intake);

void statsd_cache_free(struct statsd_cache *cache, struct intake *intake);

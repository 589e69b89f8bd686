/* One worker's memory of how its StatsD lines are spelled. A spelling is a line without its value,
 * such as "t:|ms|@0.5|#a:b", and settles all else about a sample. Each holds its slot in the
 * intake. All zero is empty.
 *
 * The table is sorted by hash, and a spelling lies in a window of places that its hash gives, so
 * one vector compare finds it with no branch. One whose window is full stays out, which is rare
 * since the table is at most half full. */
#pragma once

#include "daemon/intake/intake.h"
#include "daemon/statsd/parser/line.h"

#define STATSD_CACHE_MAX_BYTES (64u << 20)
#define STATSD_CACHE_SWEEPS_A_LAP 64
#define STATSD_CACHE_WINDOW 8

struct spelling {
    double weight;
    uint32_t slot;
    uint16_t size;
    uint8_t type;      /* an enum statsd_type */
    bool is_plain : 1; /* no gauge, and a weight of 1 */
    bool is_dogstatsd : 1;
    bool used : 1; /* since the sweep last came by */
    char text[];
};

struct statsd_cache {
    uint32_t *hashes;            /* by place; 0 where there is no spelling */
    struct spelling **spellings; /* by place */
    uint32_t shift;              /* from a hash to its window */
    uint32_t places, count;
    size_t bytes;
    uint32_t sweeps;
    uint32_t removals; /* the snapshot's, when it last looked */
};

/* The first place of the window. The cache must not be empty. */
static inline uint32_t statsd_cache_window(const struct statsd_cache *cache, uint32_t hash)
{
    return hash >> cache->shift;
}

/* Sees that the cache has `spelling` with this text, if it has room, and forgets no other for it.
 * Takes over a hold on its slot. */
void statsd_cache_keep(struct statsd_cache *cache, struct intake *intake,
                       const struct spelling *spelling, struct text text, uint32_t hash);

/* Goes on round the cache, and forgets the spellings that were not used in the last lap. */
void statsd_cache_sweep(struct statsd_cache *cache, struct intake *intake);

/* Starts over if series were removed and the cache is mostly of such. The sweep alone would keep a
 * minute of short-lived series. */
void statsd_cache_follow_removals(struct statsd_cache *cache, struct intake *intake);

void statsd_cache_free(struct statsd_cache *cache, struct intake *intake);

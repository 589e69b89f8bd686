/* One worker's cache of the spellings of its StatsD lines. A spelling is a line without its value,
 * such as "t:|ms|@0.5|#a:b", and settles all else about a sample, so a line with a known spelling
 * needs no parsing but its value's. Each spelling holds its slot in the intake. All zero is empty.
 *
 * The table is sorted by hash, and a spelling lies in a window of places that its hash gives, so
 * one vector compare finds it with no branch. A spelling whose window is full stays out, which is
 * rare since the table is at most half full. */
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
    bool is_plain : 1; /* it is a timing or a counter, and its weight is 1 */
    bool is_dogstatsd : 1;
    bool used : 1; /* a line has had this spelling since the sweep last came by */
    char text[];
};

struct statsd_cache {
    uint32_t *hashes;            /* by place; 0 where there is no spelling */
    struct spelling **spellings; /* by place */
    uint32_t shift;              /* a hash shifted right by this is the start of its window */
    uint32_t places, count;
    size_t bytes;
    uint32_t sweeps;
    uint32_t removals; /* the snapshot's `removals` when the cache last looked */
};

/* The first place of the hash's window. The cache must not be empty. */
static inline uint32_t statsd_cache_window(const struct statsd_cache *cache, uint32_t hash)
{
    return hash >> cache->shift;
}

/* Adds `spelling` under this text, unless the cache has its hash already or has no place for it: it
 * evicts nothing. It takes over one hold on the spelling's slot, and releases that if it adds
 * nothing. */
void statsd_cache_keep(struct statsd_cache *cache, struct intake *intake,
                       const struct spelling *spelling, struct text text, uint32_t hash);

/* Sweeps the next part of the table, and forgets the spellings there that were not used since the
 * last lap. STATSD_CACHE_SWEEPS_A_LAP calls make a lap. */
void statsd_cache_sweep(struct statsd_cache *cache, struct intake *intake);

/* Empties the cache if series were removed and it has far more spellings than the cluster has
 * series. The sweep alone would keep a minute of short-lived series. */
void statsd_cache_follow_removals(struct statsd_cache *cache, struct intake *intake);

void statsd_cache_free(struct statsd_cache *cache, struct intake *intake);

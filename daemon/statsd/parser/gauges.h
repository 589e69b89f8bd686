/* The current value, or reading, of each StatsD gauge that a node has received, by its key. A line
 * such as "g:+1|g" changes it. The node's workers share one table, under a lock of their own, and
 * its store keeps a copy.
 *
 * The copy may be ahead of the samples on disk, but not for lines that their sender repeats after a
 * crash: those would move the reading twice. So until their seal is committed, a gauge keeps a
 * fallback, the reading that it would have without them, and that is what is saved. */
#pragma once

#include <sys/queue.h>

#include "daemon/intake/seal.h"
#include "daemon/series/index.h"
#include "daemon/statsd/parser/signs.h"

struct statsd_gauges {
    struct index index;
    size_t cost;                          /* the sum of key_cost over the gauges */
    TAILQ_HEAD(gauge_list, gauge) by_use; /* the least recently used first */
    bool is_stored;                       /* without a store, no gauge needs a fallback */
    size_t fallback_count;
    VEC(uint64_t) seal_counts; /* by worker: how many of its seals the store has taken */
};

/* How a line has moved a reading. */
struct gauge_move {
    unsigned worker;
    uint64_t sequence; /* the number of the seal that will have the line's sample */
    bool is_repeatable;
    struct gauge_reading before;
    double change; /* what the line added to the reading; NaN if it replaced it */
};

void statsd_gauges_init(struct statsd_gauges *gauges);

/* Returns the gauge's reading, which the caller may change, or NULL. The gauge then counts as used,
 * and the next save includes it. */
struct gauge_reading *statsd_gauges_find(struct statsd_gauges *gauges, struct text key);

/* Adds a gauge that statsd_gauges_find did not find. If the keys then cost more than `max_cost`,
 * the least recently used gauges are forgotten. */
void statsd_gauges_add(struct statsd_gauges *gauges, struct text key, struct gauge_reading reading,
                       size_t max_cost);

/* Brings the gauge's fallbacks up to date after a line has moved its reading. The call can be left
 * out while there are no fallbacks and the line is not repeatable. */
void statsd_gauges_note_move(struct statsd_gauges *gauges, struct text key,
                             const struct gauge_move *move);

/* Notes that the seal is in the same transaction as the next save, which then needs no fallback for
 * that seal's lines. */
void statsd_gauges_note_seal(struct statsd_gauges *gauges, const struct seal *seal);

/* Appends Readings pieces to `out`, for all the gauges or for those used since the last call. */
void statsd_gauges_save(struct statsd_gauges *gauges, bool all, struct pieces *out);

/* Loads a piece that statsd_gauges_save made. Pass the oldest piece first, since a later one
 * overwrites it. */
void statsd_gauges_restore(struct statsd_gauges *gauges, const struct piece *piece);

void statsd_gauges_free(struct statsd_gauges *gauges);

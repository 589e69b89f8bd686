/* The reading of each gauge that a node got, by its key. The node's
 * workers share one table, under a lock of their own, and its store keeps a copy.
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
    size_t cost;                          /* of their keys */
    TAILQ_HEAD(gauge_list, gauge) by_use; /* the one unused for longest first */
    bool is_stored;                       /* without a store, no gauge needs a fallback */
    size_t fallback_count;
    VEC(uint64_t) seal_counts; /* by worker: how many of its seals the store has taken */
};

/* How a line has moved a reading. */
struct gauge_move {
    unsigned worker;
    uint64_t sequence; /* of the seal that will have its sample */
    bool is_repeatable;
    struct gauge_reading before;
    double change; /* NaN if it set the value */
};

void statsd_gauges_init(struct statsd_gauges *gauges);

/* The gauge's reading, which the caller may change; or NULL. */
struct gauge_reading *statsd_gauges_find(struct statsd_gauges *gauges, struct text key);

/* For a gauge that was not found. Past `max_cost`, those unused for longest are forgotten. */
void statsd_gauges_add(struct statsd_gauges *gauges, struct text key, struct gauge_reading reading,
                       size_t max_cost);

/* Keeps the gauge's fallbacks. It can be left out while there are none and the line is not
 * repeatable. */
void statsd_gauges_note_move(struct statsd_gauges *gauges, struct text key,
                             const struct gauge_move *move);

/* The seal is in the transaction that the next save is for. */
void statsd_gauges_note_seal(struct statsd_gauges *gauges, const struct seal *seal);

/* Appends as Readings those that were used since the last call, or all of them. */
void statsd_gauges_save(struct statsd_gauges *gauges, bool all, struct pieces *out);

/* Takes back one such piece. Give it the oldest first. */
void statsd_gauges_restore(struct statsd_gauges *gauges, const struct piece *piece);

void statsd_gauges_free(struct statsd_gauges *gauges);

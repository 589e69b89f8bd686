/* The reading of each gauge that a node got, by its key. The node's
 * workers share one table, under a lock of their own, and its store keeps a copy. */
#pragma once

#include <sys/queue.h>

#include "daemon/ingest/statsd_signs.h"
#include "daemon/series/index.h"

struct statsd_gauges {
    struct index index;
    size_t cost;                          /* of their keys */
    TAILQ_HEAD(gauge_list, gauge) by_use; /* the one unused for longest first */
};

void statsd_gauges_init(struct statsd_gauges *gauges);

/* The gauge's reading, which the caller may change; or NULL. */
struct gauge_reading *statsd_gauges_find(struct statsd_gauges *gauges, struct text key);

/* For a gauge that was not found. Past `max_cost`, those unused for longest are forgotten. */
void statsd_gauges_add(struct statsd_gauges *gauges, struct text key, struct gauge_reading reading,
                       size_t max_cost);

/* Appends as Readings those that were used since the last call, or all of them. */
void statsd_gauges_save(struct statsd_gauges *gauges, bool all, struct pieces *out);

/* Takes back one such piece. Give it the oldest first. */
void statsd_gauges_restore(struct statsd_gauges *gauges, const struct piece *piece);

void statsd_gauges_free(struct statsd_gauges *gauges);

/* The last reading of each gauge that a node got, by its key. The node's workers share one, under a
 * lock of their own. */
#pragma once

#include <sys/queue.h>

#include "daemon/series/index.h"

struct statsd_gauges {
    struct index index;
    TAILQ_HEAD(readings, reading) by_age; /* the oldest first */
};

void statsd_gauges_init(struct statsd_gauges *gauges);

/* Where the gauge's reading is, which counts as a use of it; or NULL. */
double *statsd_gauges_find(struct statsd_gauges *gauges, struct text key);

/* For a gauge that was not found. Past `max_count`, the one unused for longest is forgotten. */
void statsd_gauges_add(struct statsd_gauges *gauges, struct text key, double value,
                       size_t max_count);

void statsd_gauges_free(struct statsd_gauges *gauges);

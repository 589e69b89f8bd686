/* A node's account of itself. */
#pragma once

#include "daemon/server/worker.h"

/* Call it on that worker's thread. The result lives in `arena`. */
Welford__Status *status_describe(struct worker *worker, struct arena *arena);

/* Adds up the counts of all the workers. Any thread may call it. */
struct intake_counts status_count_samples(const struct service *service);

/* For a protocol's hook `describe`: adds a source that has had no reading, for the caller to fill.
 */
Welford__Source *status_add_source(Welford__Status *status, struct arena *arena);

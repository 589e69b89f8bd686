/* A node's account of itself. */
#pragma once

#include "daemon/server/worker.h"

/* On that worker's thread. The result lives in `arena`. */
Welford__Status *status_describe(struct worker *worker, struct arena *arena);

/* Of all workers, on any thread. */
struct intake_counts status_count_samples(const struct service *service);

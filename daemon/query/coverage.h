/* What an answer covers, and who is in the cluster, as replies put it. They live in `arena`. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/replica/snapshot.h"
#include "proto/error.h"

/* Older than three intervals and at least a second. `now_us` is monotonic. */
bool coverage_is_stale(const struct snapshot *snapshot, int64_t now_us);

/* Spans the whole life of the cluster. */
Welford__Coverage *coverage_describe(const struct snapshot *snapshot, int64_t now_us,
                                     struct arena *arena);

/* The job's nodes by rank, then the absent ones. Returns how many. */
size_t coverage_list_nodes(const struct snapshot *snapshot, struct arena *arena,
                           Welford__Node ***nodes);

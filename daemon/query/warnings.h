/* What a status tells the operator about the cluster: what stands in the way of a failover, and the
 * take-overs and losses of the last week. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/replica/snapshot.h"

/* Lists the warnings in `arena`, and returns how many there are. `archive` is the snapshot's
 * extent, or NULL if it has none. */
size_t warnings_list(const struct snapshot *snapshot, const Welford__Archive *archive,
                     struct arena *arena, char ***texts);

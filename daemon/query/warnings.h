/* What a status tells the operator about the cluster: what stands in the way of a failover, and the
 * take-overs and losses of the last week. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/replica/snapshot.h"

/* Lists the warnings in `arena`, and returns how many there are. */
size_t warnings_list(const struct snapshot *snapshot, struct arena *arena, char ***texts);

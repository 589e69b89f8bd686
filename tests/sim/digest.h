/* Digests by which two nodes' snapshots are compared. */
#pragma once

#include "daemon/replica/snapshot.h"

/* Covers the time, and each series' id, total and windows. A store keeps all of that. */
uint64_t digest_of_state(const struct snapshot *snapshot);

/* Also covers the roster and the counts of nodes, which hold only within a job. */
uint64_t digest_of_epoch(const struct snapshot *snapshot);

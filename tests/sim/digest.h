/* Digests of snapshots, to check that every node has the same bits. */
#pragma once

#include "daemon/replica/snapshot.h"

#define DIGEST_PARTS 32

struct digest {
    uint64_t state; /* what a store keeps, but for the parts */
    uint64_t epoch; /* that, and what only a running job has */
    /* What a node may have trimmed: the unfiled samples, and then each bucket. 0 if it lacks one.
     */
    uint64_t parts[DIGEST_PARTS];
};

struct digest digest_of(const struct snapshot *snapshot);

/* Both compare only the parts that neither lacks. */
bool digest_has_state(const struct digest *digest, const struct snapshot *snapshot);
bool digest_has_epoch(const struct digest *digest, const struct snapshot *snapshot);

/* Changes on their way to an epoch: moments by cluster id, and by key for series that have no id
 * yet. Ids are those of the replica whose index is passed in. All zero is empty. */
#pragma once

#include "daemon/series/chunk.h"
#include "daemon/series/index.h"

struct delta {
    VEC(uint32_t) positions; /* by id: its place in `by_id` plus one, or 0 */
    struct chunks by_id;

    struct index index;
    VEC(struct key *) keys;
    struct chunks by_key; /* in the order of `keys`; their ids mean nothing */
};

/* Combines a Part, as the newer side. */
void delta_add(struct delta *delta, const Piece__Part *part, const struct index *replica);

/* Moves the keys that have got an id since they were added. */
void delta_resolve(struct delta *delta, const struct index *replica);

/* Before the replica's `key` is removed: its samples then start the series anew. */
void delta_unresolve(struct delta *delta, const struct key *key);

/* Appends the delta as Parts, and empties it. */
void delta_encode(struct delta *delta, struct pieces *out);

void delta_free(struct delta *delta);

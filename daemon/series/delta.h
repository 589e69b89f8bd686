/* Changes on their way to an epoch: moments by cluster id, and by key for series that have no id
 * yet. Ids are those of the replica whose index is passed in. All zero is empty. */
#pragma once

#include "daemon/series/index.h"
#include "daemon/series/piece.h"

struct delta {
    VEC(uint32_t) positions; /* by id: its place in `ids` plus one, or 0 */
    VEC(uint32_t) ids;
    VEC(struct moments) by_id;

    struct index index;
    VEC(struct key *) keys;
    VEC(struct moments) by_key;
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

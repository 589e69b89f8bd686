/* A delta holds the changes from one span of time, on their way to an epoch: moments by cluster id,
 * and by key for series that have no id yet. Ids are those of the replica whose index is passed in.
 * All zero is empty. */
#pragma once

#include "daemon/series/chunk.h"
#include "daemon/series/index.h"

struct delta {
    struct time_span span;
    VEC(uint32_t) positions; /* by id: its place in `by_id` plus one, or 0 */
    struct chunks by_id;

    struct index index; /* from a key to its place in `keys` */
    VEC(struct key *) keys;
    struct chunks by_key; /* in the order of `keys`; their ids mean nothing */
};

/* Combines a Part into the delta, as the newer samples. A key that the index `replica` has goes
 * under its id. */
void delta_add(struct delta *delta, const Piece__Part *part, const struct index *replica);

/* Finds or adds a series by its key, and returns its moments for the caller to combine into. */
struct moments *delta_find_key(struct delta *delta, struct text key);

/* Combines `newer` into `delta`, and frees it. */
void delta_merge(struct delta *delta, struct delta *newer);

/* Moves the samples of each key that `replica` has since given an id to that id. */
void delta_resolve(struct delta *delta, const struct index *replica);

/* Moves the samples under the id of the replica's `key` back under the key. Call it before that
 * series is removed: they then start the series anew, and cannot land in the next one to take the
 * id. */
void delta_unresolve(struct delta *delta, const struct key *key);

/* Appends the delta to `out` as Parts, and empties it. Each chunk is freed once it is encoded. */
void delta_encode(struct delta *delta, struct pieces *out);

/* How many moments the delta holds. */
static inline size_t delta_count(const struct delta *delta)
{
    return chunks_count_ids(&delta->by_id) + delta->keys.count;
}

void delta_free(struct delta *delta);

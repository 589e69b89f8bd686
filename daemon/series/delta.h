/* Changes from one span of time, on their way to an epoch: moments by cluster id, and by key for
 * series that have no id yet. Ids are those of the replica whose index is passed in. All zero is
 * empty. */
#pragma once

#include "daemon/series/chunk.h"
#include "daemon/series/index.h"

struct delta {
    struct time_span span;
    VEC(uint32_t) positions; /* by id: its place in `by_id` plus one, or 0 */
    struct chunks by_id;

    struct index index;
    VEC(struct key *) keys;
    struct chunks by_key; /* in the order of `keys`; their ids mean nothing */
};

/* Combines a Part, as the newer side. */
void delta_add(struct delta *delta, const Piece__Part *part, const struct index *replica);

/* The moments of a series that goes by its key, to combine into. */
struct moments *delta_find_key(struct delta *delta, struct text key);

/* Combines `newer`, and frees it. */
void delta_merge(struct delta *delta, struct delta *newer);

/* Moves the keys that have got an id since they were added. */
void delta_resolve(struct delta *delta, const struct index *replica);

/* Before the replica's `key` is removed: its samples then start the series anew. */
void delta_unresolve(struct delta *delta, const struct key *key);

/* Appends the delta as Parts, and empties it. */
void delta_encode(struct delta *delta, struct pieces *out);

/* How many moments it holds. */
static inline size_t delta_count(const struct delta *delta)
{
    return chunks_count_ids(&delta->by_id) + delta->keys.count;
}

void delta_free(struct delta *delta);

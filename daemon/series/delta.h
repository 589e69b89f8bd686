/* A delta holds the changes from one span of time, on their way to an epoch: moments and sketches
 * by cluster id, and by key for series that have no id yet. Ids are those of the replica whose
 * index is passed in. All zero is empty. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/series/chunk.h"
#include "daemon/series/index.h"
#include "daemon/series/places.h"

/* Some of a delta's series, by place. Their sketches are apart from the chunks, since they grow. */
struct delta_list {
    struct chunks chunks;
    VEC(struct sketch) sketches; /* up to the last series that has one */
    size_t sketch_bytes;
    struct arena arena; /* for the large ones, which saves a malloc for each series */
};

struct delta {
    struct time_span span;
    struct places places; /* from an id to its place in `by_id` plus one */
    struct delta_list by_id;

    struct index index; /* from a key to its place in `keys` */
    VEC(struct key *) keys;
    size_t key_bytes;
    struct delta_list by_key; /* in the order of `keys`; their ids mean nothing */
};

/* Combines a Part into the delta, as the newer samples. A key that the index `replica` has goes
 * under its id. */
void delta_add(struct delta *delta, const Piece__Part *part, const struct index *replica);

/* Combines samples of one series into the delta, as the newer ones. */
void delta_add_id(struct delta *delta, uint32_t id, const struct moments *moments,
                  struct text sketch);
void delta_add_key(struct delta *delta, struct text key, const struct moments *moments,
                   struct text sketch);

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

/* Appends the series that the delta has by id to `out` as Parts, and keeps them. */
void delta_copy_ids(const struct delta *delta, struct pieces *out);

static inline struct text delta_sketch(const struct delta_list *list, size_t place)
{
    return place < list->sketches.count ? sketch_view(&list->sketches.at[place]) : NO_SKETCH;
}

static inline size_t delta_count_ids(const struct delta *delta)
{
    return chunks_count_ids(&delta->by_id.chunks);
}

static inline uint32_t delta_id(const struct delta *delta, size_t place)
{
    return delta->by_id.chunks.at[place / CHUNK_SERIES].ids.at[place % CHUNK_SERIES];
}

/* The size of the delta's moments and sketches. */
static inline size_t delta_bytes(const struct delta *delta)
{
    return (delta_count_ids(delta) + delta->keys.count) * sizeof(struct moments) +
           delta->by_id.sketch_bytes + delta->by_key.sketch_bytes;
}

/* Estimates the delta's memory: its moments and sketches, its ids, and its keys with their index.
 */
size_t delta_memory(const struct delta *delta);

void delta_free(struct delta *delta);

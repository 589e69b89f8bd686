/* The series of a seal. Those that the worker's snapshot had go by their ids in it, which saves
 * copying and looking up their keys; the changes then hold that snapshot. All zero is empty. */
#pragma once

#include "daemon/replica/replica.h"
#include "daemon/series/chunk.h"
#include "daemon/series/delta.h"

struct changes {
    struct snapshot *snapshot;
    struct chunks by_id, by_key;
    size_t count;
};

/* The caller fills the moments. Every id is of the same snapshot. */
struct moments *changes_add_id(struct changes *changes, struct snapshot *snapshot, uint32_t id);
struct moments *changes_add_key(struct changes *changes, struct text key);

/* Set `changes`, and zero the rest. */
struct changes_cursor {
    const struct changes *changes;
    size_t done;
    size_t chunk, place; /* among those by key */
    const char *keys;
};

/* NULL after the last. */
const struct moments *changes_next(struct changes_cursor *cursor, struct text *key);

/* The next series, by key, as a Part that ends once it has `bytes`. */
struct piece *changes_pack(struct changes_cursor *cursor, size_t bytes);

/* Combines them into a delta with the ids of `replica`, as the newer side, and frees them. */
void changes_move(struct changes *changes, struct delta *delta, const struct replica *replica);

size_t changes_bytes(const struct changes *changes);
void changes_free(struct changes *changes);

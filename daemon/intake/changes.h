/* The series of a seal. Those that the worker's snapshot had go by their ids in it, which saves
 * copying and looking up their keys; the changes then hold that snapshot. All zero is empty. */
#pragma once

#include "daemon/replica/replica.h"
#include "daemon/series/backlog.h"

struct changes {
    struct time_span span;
    struct snapshot *snapshot;
    struct chunks by_id, by_key;
    size_t count;

    /* Samples from before that span, as Parts that name their series by key. */
    struct pieces earlier;
};

static inline bool changes_are_empty(const struct changes *changes)
{
    return changes->count == 0 && changes->earlier.count == 0;
}

/* The caller fills the moments. Every id is of the same snapshot. */
struct moments *changes_add_id(struct changes *changes, struct snapshot *snapshot, uint32_t id);
struct moments *changes_add_key(struct changes *changes, struct text key);

/* Set `changes`, and zero the rest. */
struct changes_cursor {
    const struct changes *changes;
    size_t earlier_done, done;
    size_t chunk, place; /* among those by key */
    const char *keys;
};

/* The next series of the changes' own span, or NULL. */
const struct moments *changes_next(struct changes_cursor *cursor, struct text *key);

/* All the changes, by key, a Part at a time. NULL after the last. */
struct piece *changes_pack(struct changes_cursor *cursor);

/* Combines them into a backlog with the ids of `replica`, as the newer side, and frees them.
 * Returns how many moments that was. */
size_t changes_move(struct changes *changes, struct backlog *backlog,
                    const struct replica *replica);

size_t changes_bytes(const struct changes *changes);
void changes_free(struct changes *changes);

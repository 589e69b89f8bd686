/* The samples of a seal, as the moments and the sketch of each series that changed. A series that
 * the worker's snapshot had is named by its id there, which saves copying and looking up its key;
 * the changes then hold that snapshot. All zero is empty. */
#pragma once

#include "daemon/replica/replica.h"
#include "daemon/series/backlog.h"

struct changes {
    struct time_span span;
    struct snapshot *snapshot;
    struct chunks by_id, by_key;
    size_t count;

    /* The intake's backlog: samples that were dated earlier, or whose bucket ended before the seal.
     * They are encoded as Parts that name their series by key. */
    struct pieces earlier;
    size_t old_bytes; /* the memory that the old ones among them took in the intake */
};

static inline bool changes_are_empty(const struct changes *changes)
{
    return changes->count == 0 && changes->earlier.count == 0;
}

/* Each appends a series, and returns its moments for the caller to fill. All the ids in one
 * `changes` must come from the same snapshot. */
struct moments *changes_add_id(struct changes *changes, struct snapshot *snapshot, uint32_t id,
                               struct text sketch);
struct moments *changes_add_key(struct changes *changes, struct text key, struct text sketch);
/* Appends the series that the delta holds by key. */
void changes_add_keys_of(struct changes *changes, const struct delta *delta);

/* A position for reading changes. To begin, set `changes` and zero the rest. */
struct changes_cursor {
    const struct changes *changes;
    size_t earlier_done, done;
    size_t chunk, place; /* the next series, among the chunks of `by_id` and then of `by_key` */
    const char *keys;
    struct sketch_reader sketches;
    struct text sketch; /* of the series that changes_next has returned */
};

/* Returns the moments of the next series and sets `key`, or returns NULL at the end. It does not
 * read `earlier`. */
const struct moments *changes_next(struct changes_cursor *cursor, struct text *key);

/* Encodes the next Part of the changes, `earlier` included, or returns NULL after the last. The
 * Parts name every series by key, so that a journal does not depend on a job's ids. */
struct piece *changes_pack(struct changes_cursor *cursor);
/* Appends all those Parts to `out`, and frees the changes. */
void changes_encode(struct changes *changes, struct pieces *out);

/* Combines the changes, as the newer samples, into a backlog that uses the ids of `replica`. It
 * frees each chunk once it is combined, so the samples are not held twice, and leaves `changes`
 * empty. Returns the size of the moments and sketches that it combined. */
size_t changes_move(struct changes *changes, struct backlog *backlog,
                    const struct replica *replica);

size_t changes_bytes(const struct changes *changes);
void changes_free(struct changes *changes);

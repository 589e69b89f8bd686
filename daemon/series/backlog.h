/* A backlog holds samples that wait for an epoch, kept apart by their time: it has a delta for each
 * cell of the grid in which there are any. Usually that is one, and two at a bucket's edge. Deltas
 * merge as they age, like the history's buckets, so however long they wait there are no more of
 * them than buckets. With the archive's that can be thousands. All zero is empty. */
#pragma once

#include "daemon/series/delta.h"

struct backlog {
    VEC(struct delta *) deltas; /* the oldest first; their spans do not overlap */
    struct delta *recycled; /* an emptied delta, whose `places` the next new one reuses, or NULL */
    int64_t coarsened_ms;   /* the start of the present's cell when deltas last merged by age */
};

/* Finds or makes the delta for samples of that span. It is valid until the backlog next changes. */
struct delta *backlog_delta(struct backlog *backlog, const struct grid *grid,
                            struct time_span span);

/* Combines a Part, as the newer samples, into the delta for its span. `replica` is as for
 * delta_add. */
void backlog_add(struct backlog *backlog, const struct grid *grid, const Piece__Part *part,
                 const struct index *replica);

/* Combines all of `newer` into the backlog, and leaves it empty. */
void backlog_move(struct backlog *backlog, const struct grid *grid, struct backlog *newer);

/* The end of the newest sample's millisecond, or INT64_MIN if there is none. */
int64_t backlog_end_ms(const struct backlog *backlog);

/* At `now_ms`, samples from before this time are *old*: only the archive has buckets for them. With
 * no archive none are, since all that the history lacks then shares a delta. */
int64_t backlog_old_before_ms(const struct grid *grid, int64_t now_ms);

/* The memory of the old deltas. */
size_t backlog_old_memory(const struct backlog *backlog, const struct grid *grid);

/* Merges old deltas until their moments and sketches fit in `max_bytes`, or one is left. It merges
 * the oldest neighbours within an hour of UTC, and if that is not enough, the oldest of all. Every
 * sample is kept, and only its time becomes less exact. */
void backlog_bound(struct backlog *backlog, const struct grid *grid, size_t max_bytes);

/* Does delta_unresolve for each of the replica's `keys`, in every delta. */
void backlog_unresolve(struct backlog *backlog, const struct key *const *keys, size_t count);

/* Appends the backlog to `out` as Parts, the oldest first, and empties it. */
void backlog_encode(struct backlog *backlog, struct pieces *out);

void backlog_free(struct backlog *backlog);

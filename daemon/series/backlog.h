/* A backlog holds samples that wait for an epoch, kept apart by their time: it has a delta for each
 * cell of the grid in which there are any. Usually that is one, and two at a bucket's edge. Deltas
 * merge as they age, like the history's buckets, so however long they wait there are no more of
 * them than buckets. All zero is empty. */
#pragma once

#include "daemon/series/delta.h"

struct backlog {
    VEC(struct delta) deltas; /* the oldest first; their spans do not overlap */
    struct delta recycled;    /* an emptied delta, whose `positions` the next new one reuses */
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

/* Appends the backlog to `out` as Parts, the oldest first, and empties it. */
void backlog_encode(struct backlog *backlog, struct pieces *out);

void backlog_free(struct backlog *backlog);

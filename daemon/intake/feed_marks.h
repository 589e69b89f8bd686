/* What a feed has changed in the node's memory of totals and points since its worker's last seal.
 * The marks are committed with that seal's samples. So after a crash the node remembers what it has
 * counted and nothing else, and a retry counts once. All zero is empty. */
#pragma once

#include "daemon/intake/repeats.h"
#include "daemon/intake/totals.h"

struct feed_marks {
    struct totals *totals;      /* copies of those that have moved; or NULL */
    struct repeat_notes points; /* the oldest first */
    uint32_t delete_count;      /* of the points that were counted */
};

static inline bool feed_marks_are_empty(const struct feed_marks *marks)
{
    return (!marks->totals || TAILQ_EMPTY(&marks->totals->by_use)) && marks->points.count == 0;
}

/* Returns where to mark more totals. */
struct totals *feed_marks_totals(struct feed_marks *marks);

/* The marks keep no more points than the node remembers. */
void feed_marks_add_points(struct feed_marks *marks, const uint64_t *notes, size_t count,
                           uint32_t delete_count);

/* Appends the marks' pieces to the two lists. */
void feed_marks_encode(const struct feed_marks *marks, struct pieces *totals,
                       struct pieces *points);

void feed_marks_free(struct feed_marks *marks);

/* The part of a feed that tells a retry from a point that must count: one that is new, or was
 * refused, or whose series has been deleted since. */
#pragma once

#include "daemon/intake/feed.h"

/* For a source whose senders retry. Remembers these points as counted, and sets before[i] to
 * NOT_COUNTED unless an earlier delivery of this sender had the same. Pass only points with a
 * timestamp, since equal ones without are real samples. Many at a time are quicker. */
void feed_find_repeats(struct feed *feed, struct dated_hashes hashes, int32_t *before);

/* One of the points of a line, which feed_find_repeats has remembered as one. */
struct point_mark {
    uint64_t hash; /* of the line and the point's place in it */
    double unix_seconds;
    int32_t before; /* the line's */
};

/* Whether a point of a repeated line must be added after all, since it was refused or its series
 * was deleted. It is then remembered as counted. */
bool feed_lacks(struct feed *feed, struct feed_series series, struct point_mark mark);

/* Call it for a point of a line that is refused, unless it still counts from an earlier try. */
void feed_note_refusal(struct feed *feed, struct point_mark mark);

/* Call it for a repeat of which nothing was added. */
void feed_count_repeat(struct feed *feed);

/* Whether to add a dated point that is no part of a line. Returns false if it is a repeat or its
 * series is refused, and counts that. */
bool feed_admit_once(struct feed *feed, struct feed_series series, uint64_t hash,
                     double unix_seconds);

/* A round's deletes miss the points that come after its seal, so a retry of those must not count.
 * Call feed_begin_round at that seal, and feed_end_round once the intake has the next snapshot. */
void feed_begin_round(struct feed *feed);
void feed_end_round(struct feed *feed);

/* The number of the latest delete of the slot's series that is later than both bounds, or 0. */
uint32_t feed_find_delete(const struct intake *intake, uint32_t slot, uint32_t after_number,
                          double after_unix_seconds);

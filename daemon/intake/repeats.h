/* Remembers the hashes of a node's latest dated points, so that a retry counts none twice.
 *
 * Each has a *delete count*: the number of the last delete that it is known to have outlived. A
 * later delete of its series makes it count again.
 *
 * They are kept in two generations. The older is dropped when the newer is full or REPEATS_MS old,
 * so a point is remembered for at least that time or REPEATS_POINTS further points. All zero is
 * empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "daemon/base/alloc.h"

#define REPEATS_MS (15 * 60 * 1000)
#define REPEATS_POINTS 390000
#define NOT_COUNTED (-1) /* as a delete count */

struct repeats {
    struct generation {
        struct repeat_group *groups;
        struct repeat *points; /* in the order of their arrival */
        uint32_t group_count, count;
        int64_t began_ms;
        double latest; /* no point of it has a later timestamp */
    } newer, older;
};

/* Some points, with the earliest and the latest of their timestamps. */
struct dated_hashes {
    const uint64_t *at;
    size_t count;
    double earliest, latest;
    int32_t delete_count; /* the deletes before they came */
};

/* Changes to the points, the oldest first. */
struct repeat_notes {
    uint64_t *at;
    size_t count, capacity;
};

/* Remembers the points as counted now. Sets before[i] to the delete count that the point had before
 * this delivery, since equal points in one delivery are no retry. */
void repeats_count(struct repeats *repeats, struct dated_hashes hashes, uint32_t delivery,
                   int64_t now_ms, int32_t *before, struct repeat_notes *notes);

/* Remembers one point as NOT_COUNTED. */
void repeats_refuse(struct repeats *repeats, uint64_t hash, double unix_seconds, int64_t now_ms,
                    struct repeat_notes *notes);

bool repeats_has(const struct repeats *repeats, uint64_t hash);

/* Raises the delete count of a note's point. Returns false if that is not counted or not lower. */
bool repeats_outlive(struct repeats *repeats, uint64_t note, int32_t delete_count);

/* Drops the oldest notes if there are more than could be remembered. Returns how many. */
size_t repeat_notes_bound(struct repeat_notes *notes);

/* Applies a note of a point that was then counted with this delete count, or refused. The age of
 * the point counts from the next repeats_expire. */
void repeats_restore(struct repeats *repeats, uint64_t note, int32_t delete_count);

void repeats_expire(struct repeats *repeats, int64_t now_ms);
void repeats_free(struct repeats *repeats);

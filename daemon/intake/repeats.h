/* Remembers the hashes of a node's latest dated points, so that a retry counts none twice.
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
/* As `now_ms`, it makes the age of the points count from the next repeats_expire. */
#define REPEATS_NO_TIME INT64_MAX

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
    uint32_t delete_count; /* the deletes before they came */
};

struct hashes {
    uint64_t *at;
    size_t count, capacity;
};

/* Notes the hashes as those of `delivery`, and sets is_repeat[i] if another delivery had it first.
 * Equal points in one delivery are no retry. Those that it will now
 * remember for longer are appended to `noted`, unless that is NULL. */
void repeats_find(struct repeats *repeats, struct dated_hashes hashes, uint32_t delivery,
                  int64_t now_ms, bool *is_repeat, struct hashes *noted);

/* Whether any delivery had the hash, and how many deletes came before the first. */
bool repeats_has(const struct repeats *repeats, uint64_t hash, uint32_t *delete_count);

void repeats_expire(struct repeats *repeats, int64_t now_ms);
void repeats_free(struct repeats *repeats);

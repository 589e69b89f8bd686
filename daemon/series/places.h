/* A table from a series' id to a number, such as its place in a delta. Its memory follows the
 * number of ids that it holds, however high they are: it is an array by id where they are dense, as
 * in a usual round, and a hash table otherwise, as in each of a backfill's many deltas. All zero is
 * empty. */
#pragma once

#include "daemon/base/alloc.h"

struct places {
    VEC(uint32_t) by_id;
    /* The ids beyond `by_id`. Each entry has its id plus one, or 0 if it is vacant. */
    struct place_entry {
        uint32_t tag, number;
    } * hashed;
    uint32_t mask, hashed_count, highest_id;
};

/* The parts of the next two functions for an id beyond `by_id`. */
uint32_t places_get_hashed(const struct places *places, uint32_t id);
uint32_t *places_add(struct places *places, uint32_t id, size_t count);

/* The number of this id, or 0 if it has none. */
static inline uint32_t places_get(const struct places *places, uint32_t id)
{
    return id < places->by_id.count ? places->by_id.at[id] : places_get_hashed(places, id);
}

/* Where the number of this id is kept, until the next call. `count` ids have a number so far. */
static inline uint32_t *places_at(struct places *places, uint32_t id, size_t count)
{
    return id < places->by_id.count ? &places->by_id.at[id] : places_add(places, id, count);
}

/* Takes away the numbers of these ids. It keeps the array, so that a table that is used over and
 * over costs in proportion to its ids and not to the highest. All the ids must be cleared before
 * the table is used again. */
void places_clear(struct places *places, const uint32_t *ids, size_t count);

void places_free(struct places *places);

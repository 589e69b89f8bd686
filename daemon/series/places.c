#include "daemon/series/places.h"

/* The array is used once one id in this many has a number. It then takes less than their moments.
 */
#define DENSE_ONE_IN 16

/* The entry that has the id, or else the vacant one that would take it. */
static struct place_entry *entry_of(const struct places *places, uint32_t id)
{
    uint32_t at = (uint32_t)(id * UINT64_C(0x9e3779b97f4a7c15) >> 32) & places->mask;
    while (places->hashed[at].tag != 0 && places->hashed[at].tag != id + 1)
        at = (at + 1) & places->mask;
    return &places->hashed[at];
}

uint32_t places_get_hashed(const struct places *places, uint32_t id)
{
    return places->hashed ? entry_of(places, id)->number : 0;
}

static void drop_hashed(struct places *places)
{
    free(places->hashed);
    *places = (struct places){.by_id = places->by_id};
}

static void move_to_array(struct places *places)
{
    vec_extend(&places->by_id, (size_t)places->highest_id + 1);
    for (size_t at = 0; places->hashed && at <= places->mask; at++)
        if (places->hashed[at].tag != 0)
            places->by_id.at[places->hashed[at].tag - 1] = places->hashed[at].number;
    drop_hashed(places);
}

static void grow_hashed(struct places *places)
{
    struct places old = *places;
    places->mask = old.hashed ? 2 * old.mask + 1 : 7;
    places->hashed = must_zalloc((places->mask + (size_t)1) * sizeof *places->hashed);
    for (size_t at = 0; old.hashed && at <= old.mask; at++)
        if (old.hashed[at].tag != 0)
            *entry_of(places, old.hashed[at].tag - 1) = old.hashed[at];
    free(old.hashed);
}

uint32_t *places_add(struct places *places, uint32_t id, size_t count)
{
    if (id > places->highest_id)
        places->highest_id = id;
    if (places->highest_id / DENSE_ONE_IN <= count) {
        move_to_array(places);
        return &places->by_id.at[id];
    }
    if (!places->hashed || places->hashed_count > places->mask / 2)
        grow_hashed(places);
    struct place_entry *entry = entry_of(places, id);
    places->hashed_count += entry->tag == 0;
    entry->tag = id + 1;
    return &entry->number;
}

void places_clear(struct places *places, const uint32_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (ids[i] < places->by_id.count)
            places->by_id.at[ids[i]] = 0;
    drop_hashed(places);
}

void places_free(struct places *places)
{
    vec_free(&places->by_id);
    drop_hashed(places);
}

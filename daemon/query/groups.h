/* Combines the series of one name into groups, by the tags that a query groups by. A `struct
 * groups` that is all zero is empty. */
#pragma once

#include "daemon/query/walk.h"
#include "proto/key.h"

struct grouping {
    struct text *by;
    size_t count;
    const struct spans *timeline; /* the spans of its buckets; or NULL */
    bool has_sketches, has_stand_ins;
};

struct group {
    const struct key *key;
    struct moments moments;
    double stand_in;            /* for an unknown M2, if the grouping has those */
    struct sketch sketch;       /* empty unless the grouping has sketches */
    struct two_double last_sum; /* NaN if a series has no `last` */
    struct group *buckets; /* a timeline: a group with no key for each of its buckets; or NULL */
};

struct groups {
    VEC(struct group) list; /* indexed by the id of the group's key */
    size_t bytes;
    uint32_t bucket_count;
    struct index index;
    struct cow cow; /* never frozen; the tree sorts the groups as they come */
    struct order *order;
};

bool grouping_names(const struct grouping *grouping, struct text tag);

/* Builds the key of the series' group: its name, with those of its tags that the grouping keeps.
 * METRIC_TYPE_TAG always stays, so that series of different types are never combined. Returns
 * whether the series has every tag in `by`. */
bool grouping_key(const struct grouping *grouping, struct text series, struct key_buffer *key);

static inline uint32_t grouping_bucket_count(const struct grouping *grouping)
{
    return grouping->timeline ? (uint32_t)grouping->timeline->count : 0;
}

/* Reads the walk's series as a group of its own, which the caller frees or adds to groups. */
struct group group_of_series(struct walk *walk, const struct grouping *grouping);

/* Gives a group that has no timeline one with no samples. */
void group_begin_timeline(struct group *group, const struct grouping *grouping);

/* The size of the group's sketches, with those of its timeline. */
size_t group_sketch_bytes(const struct group *group, uint32_t bucket_count);

/* Frees all but the key. */
void group_free(struct group *group, uint32_t bucket_count);

/* Combines `series`, from group_of_series, into the group with that key, which it makes if needed.
 * It takes over `series`. Returns the size of the group's sketches, which tells the work. */
size_t groups_add(struct groups *groups, struct text key, struct group *series,
                  uint32_t bucket_count);
void groups_clear(struct groups *groups);

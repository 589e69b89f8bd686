/* Combines the series of one name into groups, by the tags that a query groups by. A `struct
 * groups` that is all zero is empty. */
#pragma once

#include "daemon/query/window.h"
#include "proto/key.h"

/* This tag always stays in a group's key, so that a counter, a gauge and a timing of one name are
 * never combined. */
#define METRIC_TYPE_TAG "metric_type"

struct grouping {
    struct text *by;
    size_t count;
    bool timeline;
};

struct group {
    const struct key *key;
    struct moments moments;
    struct moments *buckets; /* a timeline: moments for each bucket of the window; or NULL */
};

struct groups {
    VEC(struct group) list; /* indexed by the id of the group's key */
    size_t bytes;
    struct index index;
    struct cow cow; /* never frozen; the tree sorts the groups as they come */
    struct order *order;
};

bool grouping_names(const struct grouping *grouping, struct text tag);

/* Builds the key of the series' group: its name, with those of its tags that the grouping keeps.
 * Returns whether the series has every tag in `by`. */
bool grouping_key(const struct grouping *grouping, struct text series, struct key_buffer *key);

/* Reads a series as a group of its own. `buckets` is NULL, or has an item for each bucket of the
 * window and receives the timeline. */
struct group group_of_series(const struct window *window, const struct key *series,
                             struct moments *buckets);

/* Combines `series`, from group_of_series, into the group with that key, which it makes if
 * needed. */
void groups_add(struct groups *groups, struct text key, const struct group *series,
                uint32_t bucket_count);
void groups_clear(struct groups *groups);

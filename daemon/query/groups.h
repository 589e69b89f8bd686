/* Series of one name, combined by the tags that they share. All zero is empty. */
#pragma once

#include "daemon/query/window.h"
#include "proto/key.h"

/* A counter, a gauge and a timing of one name are never combined. */
#define METRIC_TYPE_TAG "metric_type"

struct grouping {
    struct text *by;
    size_t count;
    bool timeline;
};

struct group {
    const struct key *key;
    struct moments moments;
    struct moments *buckets; /* one for each of the window's, or NULL */
};

struct groups {
    VEC(struct group) list; /* by their keys' ids */
    size_t bytes;
    struct index index;
    struct cow cow; /* never frozen; the tree sorts the groups as they come */
    struct order *order;
};

bool grouping_names(const struct grouping *grouping, struct text tag);

/* The name, with the series' tags that the grouping keeps. Returns whether it has all in `by`. */
bool grouping_key(const struct grouping *grouping, struct text series, struct key_buffer *key);

/* A series as a group of its own. `buckets` is NULL, or has room for the window's. */
struct group group_of_series(const struct window *window, const struct key *series,
                             struct moments *buckets);

/* `series` is from group_of_series. */
void groups_add(struct groups *groups, struct text key, const struct group *series,
                uint32_t bucket_count);
void groups_clear(struct groups *groups);

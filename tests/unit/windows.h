/* Reads single series from the history of a snapshot, as an answer would. */
#pragma once

#include "daemon/query/groups.h"

/* The last `length_ms`, or with 0 the cluster's whole life. */
static inline struct window window_of_last(const struct snapshot *snapshot, int64_t length_ms)
{
    return window_open(snapshot, (struct period){.window_ms = length_ms}, NULL);
}

/* A walk that has reached the series, or NULL if the id is free. The next call ends it. */
static inline struct walk *walk_at(const struct window *window, uint32_t id)
{
    static struct walk walk;
    walk.window = (struct window *)window;
    walk.key = snapshot_key(window->snapshot, id);
    walk.bucket = window->first;
    return walk.key ? &walk : NULL;
}

static inline struct moments window_read(const struct window *window, uint32_t id)
{
    struct walk *walk = walk_at(window, id);
    return walk ? group_of_series(walk, &(struct grouping){0}).moments : MOMENTS_EMPTY;
}

static inline struct sketch window_sketch(const struct window *window, uint32_t id)
{
    return group_of_series(walk_at(window, id), &(struct grouping){.has_sketches = true}).sketch;
}

/* Works out for how much of a window a series could have had samples. A total that grew for half of
 * the window is not low if it is half of the others. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/query/walk.h"

#define NODE_TAG "node"

/* The cluster's nodes, sorted by name. */
struct presence {
    const struct window *window;
    struct node_presence {
        struct text name;
        double share; /* of the window, in which it was taking samples */
        bool is_reporting;
    } * nodes;
    size_t count;
};

/* The result lives in `arena`, and points to `window`. */
struct presence presence_read(const struct window *window, struct arena *arena);

/* The node that the key's tag names, or NULL. */
const struct node_presence *presence_find(const struct presence *presence, struct text key);

/* The share of the window in which the walk's series existed, and its node, if it names one, was
 * taking samples. The series must have been read. */
double presence_of_series(const struct presence *presence, const struct walk *walk);

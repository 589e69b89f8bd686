/* Works out for how much of a window a series could have had samples. A total that grew for half of
 * the window is not low if it is half of the others. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/query/walk.h"

#define NODE_TAG "node"

struct node_presence {
    struct text name;
    const Piece__Member *member;
    bool is_reporting;
};

struct presence {
    const struct window *window;
    struct node_presence *nodes; /* the cluster's, sorted by name */
    size_t count;

    /* What the series so far have shown. */
    int64_t end_ms; /* of their samples. Time in which none had any tells nothing of one */
    bool names_nodes;
};

/* When one series was there. */
struct stay {
    struct tenure tenure;
    int64_t end_ms; /* of its samples in the window; INT64_MIN if it has none */
    bool has_node_tag;
    const struct node_presence *node; /* that the tag names, or NULL */
};

/* The result lives in `arena`, and points to `window`. */
struct presence presence_read(const struct window *window, struct arena *arena);

/* The node that the key's tag names, or NULL. */
const struct node_presence *presence_find(const struct presence *presence, struct text key);

/* Notes the walk's series, which has been read and has these moments in the window. */
struct stay presence_add(struct presence *presence, const struct walk *walk,
                         const struct moments *moments);

/* The share of the window in which the series existed, and its node, if it names one, was taking
 * samples. Call it once all series are added. */
double presence_share(const struct presence *presence, const struct stay *stay);

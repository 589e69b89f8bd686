/* The keys of a replica in sorted order: a copy-on-write B+ tree, where NULL is empty. It finds a
 * name or a prefix in O(log n), and lets an answer be paged with no sort. */
#pragma once

#include "daemon/replica/cow.h"
#include "daemon/series/index.h"

#define ORDER_MAX_DEPTH 16

struct order;

/* A position in the sorted keys. It is valid while the version that it reads is held. */
struct order_cursor {
    struct {
        const struct order *node;
        unsigned at;
    } path[ORDER_MAX_DEPTH];
    unsigned depth;
};

/* The tree does not own the keys. */
void order_insert(struct cow *cow, struct order **root, const struct key *key);
void order_remove(struct cow *cow, struct order **root, const struct key *key);
void order_clear(struct cow *cow, struct order **root);

/* The sum of key_cost over all keys. */
size_t order_cost(const struct order *root);

/* A range of consecutive keys. `start` is the sum of key_cost over the keys before it, and `cost`
 * the sum over its own. */
struct order_range {
    const struct order *root;
    size_t start, cost;
};

/* The keys that start with `prefix`, a name or the start of one, and that end there or go on with
 * a byte below `next_below`. */
struct order_range order_prefix(const struct order *root, struct text prefix, char next_below);

/* The key that lies `offset` into the range, measured in key_cost. `offset` must be below the
 * range's cost. */
const struct key *order_range_key(struct order_range range, size_t offset);

/* Puts the cursor before the first key that is not below `from`. */
void order_seek(struct order_cursor *cursor, const struct order *root, struct text from);

/* Returns the next key and moves past it, or returns NULL at the end. */
const struct key *order_next(struct order_cursor *cursor);

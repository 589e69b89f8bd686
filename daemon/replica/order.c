#include "daemon/replica/order.h"

#include <assert.h>

#include "proto/key.h"

#define FANOUT 32u
#define MAX_CUT 24u /* 8 inserts or more between splits keep any order within ORDER_MAX_DEPTH */

/* A node of the tree. It is removed only when it is empty, and never merged: sparse nodes cost at
 * most a leaf for each live series. */
struct order {
    uint16_t count;
    bool leaf;
    uint32_t cost;                  /* of all the keys under it */
    const struct key *keys[FANOUT]; /* in a branch, the lowest under each child */
    struct order *children[];       /* FANOUT of them, in a branch */
};

static size_t node_size(bool leaf)
{
    return sizeof(struct order) + (leaf ? 0 : FANOUT * sizeof(struct order *));
}

static struct order *node_new(struct cow *cow, bool leaf)
{
    struct order *node = memset(cow_alloc(cow, node_size(leaf)), 0, node_size(leaf));
    node->leaf = leaf;
    return node;
}

static struct order *node_own(struct cow *cow, struct order **link)
{
    return *link = cow_own(cow, *link, node_size((*link)->leaf));
}

/* In a leaf, the place of `text`; in a branch, the child under which that place is. */
static unsigned node_search(const struct order *node, struct text text)
{
    unsigned low = 0, high = node->count;
    while (low < high) {
        unsigned middle = (low + high) / 2;
        int order = text_compare(key_view(node->keys[middle]), text);
        if (order == 0)
            return middle;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return node->leaf || low == 0 ? low : low - 1;
}

static void node_move(struct order *to, unsigned to_at, const struct order *from, unsigned from_at)
{
    size_t bytes = (from->count - from_at) * sizeof(void *);
    memmove(to->keys + to_at, from->keys + from_at, bytes);
    if (!to->leaf)
        memmove(to->children + to_at, from->children + from_at, bytes);
}

static void node_put(struct order *node, unsigned at, const struct key *key, struct order *child)
{
    node_move(node, at + 1, node, at);
    node->keys[at] = key;
    if (child)
        node->children[at] = child;
    node->count++;
}

static uint32_t entry_cost(const struct order *node, unsigned at)
{
    return node->leaf ? key_cost(node->keys[at]) : node->children[at]->cost;
}

static uint32_t cost_before(const struct order *node, unsigned end)
{
    uint32_t cost = 0;
    for (unsigned at = 0; at < end; at++)
        cost += entry_cost(node, at);
    return cost;
}

/* Splits a full child so that the key `text` can be inserted. Keys often come in ascending order,
 * and from a checkpoint always. A cut in the middle would then leave every node half empty, so the
 * cut follows the place of `text`. */
static void split_child(struct cow *cow, struct order *parent, unsigned at, struct text text)
{
    struct order *left = node_own(cow, &parent->children[at]), *right = node_new(cow, left->leaf);
    unsigned cut = (unsigned)size_min(size_max(node_search(left, text), FANOUT / 2), MAX_CUT);
    node_move(right, 0, left, cut);
    left->count = (uint16_t)cut;
    right->count = (uint16_t)(FANOUT - cut);
    right->cost = cost_before(right, right->count);
    left->cost -= right->cost;
    node_put(parent, at + 1, right->keys[0], right);
}

void order_insert(struct cow *cow, struct order **root, const struct key *key)
{
    struct text text = key_view(key);
    if (!*root || (*root)->count == FANOUT) {
        struct order *top = node_new(cow, !*root);
        if (*root)
            node_put(top, 0, (*root)->keys[0], *root);
        top->cost = (uint32_t)order_cost(*root);
        *root = top;
    }
    /* Full nodes split on the way down, so a parent always has a free entry. */
    struct order *node = node_own(cow, root);
    while (!node->leaf) {
        node->cost += key_cost(key);
        unsigned at = node_search(node, text);
        if (node->children[at]->count == FANOUT) {
            split_child(cow, node, at, text);
            at += text_compare(text, key_view(node->keys[at + 1])) > 0;
        }
        if (at == 0 && text_compare(text, key_view(node->keys[0])) < 0)
            node->keys[0] = key;
        node = node_own(cow, &node->children[at]);
    }
    node->cost += key_cost(key);
    node_put(node, node_search(node, text), key, NULL);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the tree */
void order_remove(struct cow *cow, struct order **root, const struct key *key)
{
    struct order *node = node_own(cow, root);
    unsigned at = node_search(node, key_view(key));
    node->cost -= key_cost(key);
    if (node->leaf) {
        assert(node->keys[at] == key);
    } else {
        order_remove(cow, &node->children[at], key);
        if (node->children[at]) {
            node->keys[at] = node->children[at]->keys[0];
            return;
        }
    }
    node_move(node, at, node, at + 1);
    if (--node->count == 0) {
        cow_retire(cow, node);
        *root = NULL;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the tree */
void order_clear(struct cow *cow, struct order **root)
{
    const struct order *node = *root;
    for (unsigned i = 0; node && !node->leaf && i < node->count; i++)
        order_clear(cow, &(struct order *){node->children[i]});
    cow_retire(cow, node);
    *root = NULL;
}

size_t order_cost(const struct order *root)
{
    return root ? root->cost : 0;
}

static size_t cost_below(const struct order *node, struct text text)
{
    size_t cost = 0;
    while (node) {
        unsigned at = node_search(node, text);
        cost += cost_before(node, at);
        node = node->leaf ? NULL : node->children[at];
    }
    return cost;
}

struct order_range order_prefix(const struct order *root, struct text prefix, char next_below)
{
    char end[NAME_MAX_BYTES + 1];
    memcpy(end, prefix.data, prefix.size);
    end[prefix.size] = next_below;
    size_t start = cost_below(root, prefix);
    return (struct order_range){root, start,
                                cost_below(root, (struct text){end, prefix.size + 1}) - start};
}

const struct key *order_range_key(struct order_range range, size_t offset)
{
    assert(offset < range.cost);
    offset += range.start;
    for (const struct order *node = range.root;;) {
        unsigned at = 0;
        for (; offset >= entry_cost(node, at); at++)
            offset -= entry_cost(node, at);
        if (node->leaf)
            return node->keys[at];
        node = node->children[at];
    }
}

static void descend(struct order_cursor *cursor, const struct order *node, unsigned at)
{
    assert(cursor->depth < ORDER_MAX_DEPTH);
    cursor->path[cursor->depth].node = node;
    cursor->path[cursor->depth++].at = at;
}

void order_seek(struct order_cursor *cursor, const struct order *root, struct text from)
{
    cursor->depth = 0;
    for (const struct order *node = root; node;) {
        unsigned at = node_search(node, from);
        descend(cursor, node, node->leaf ? at : at + 1);
        node = node->leaf ? NULL : node->children[at];
    }
}

const struct key *order_next(struct order_cursor *cursor)
{
    while (cursor->depth > 0) {
        const struct order *node = cursor->path[cursor->depth - 1].node;
        unsigned at = cursor->path[cursor->depth - 1].at++;
        if (at >= node->count) {
            cursor->depth--;
        } else if (!node->leaf) {
            descend(cursor, node->children[at], 0);
        } else {
            if (at + 4 < node->count)
                __builtin_prefetch(node->keys[at + 4]);
            return node->keys[at];
        }
    }
    return NULL;
}

/* --tag-by-node: gives some names the tag node= this node's name. */
#pragma once

#include "daemon/series/pattern.h"
#include "proto/key.h"

struct node_tag {
    struct text node;
    const struct pattern *patterns;
    size_t pattern_count;
};

/* Points `key` at `tagged` if it gets the tag. One that has a node tag of its own keeps that, so
 * that what a relay forwards stays apart. */
bool node_tag_apply(const struct node_tag *rule, struct text *key, struct key_buffer *tagged,
                    struct error *error);

/* Applies --tag-by-node: a series whose name matches one of its patterns gets the tag `node`, with
 * this node's name as the value. */
#pragma once

#include "daemon/series/pattern.h"
#include "proto/key.h"

struct node_tag {
    struct text node;
    const struct pattern *patterns;
    size_t pattern_count;
};

/* If the key gets the tag, builds the new key in `tagged` and points `key` at it. A key that
 * already has a node tag keeps it, so that series forwarded from other hosts stay apart. */
bool node_tag_apply(const struct node_tag *rule, struct text *key, struct key_buffer *tagged,
                    struct error *error);

/* Turns attributes into tags, and chooses those of a resource that become tags. Pure. */
#pragma once

#include "daemon/base/arena.h"
#include "otlp.pb-c.h"
#include "proto/key.h"

struct otlp_tags {
    size_t count;
    struct tag at[KEY_MAX_TAGS + 1]; /* feed_hold adds one */
};

/* Both append to `tags`, whose texts point into the attributes and the arena. */
bool otlp_tags_of_point(struct otlp_tags *tags, Otlp__Attribute *const *attributes, size_t count,
                        struct arena *arena, struct error *error);
bool otlp_tags_of_resource(struct otlp_tags *tags, const Otlp__Resource *resource,
                           struct arena *arena, struct error *error);

/* Appends the tags of `key` whose keys are not yet in use. They point into it. */
bool otlp_tags_inherit(struct otlp_tags *tags, struct text key, struct error *error);

/* A hash of all the attributes, whatever their order and their form. */
uint64_t otlp_attributes_hash(Otlp__Attribute *const *attributes, size_t count,
                              struct arena *arena);

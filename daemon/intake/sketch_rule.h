/* Applies --quantiles and --no-quantiles: which series count their samples in a sketch. */
#pragma once

#include "daemon/series/pattern.h"

enum sketch_use {
    SKETCH_NEVER,
    SKETCH_UNLESS_COLUMN, /* every sample, except the cells of a table */
    SKETCH_ALWAYS,
};

/* All zero gives the defaults. */
struct sketch_rule {
    const struct pattern *on, *off;
    size_t on_count, off_count;
};

/* Of the patterns that match the name, the one with the most plain characters decides, so that
 * either flag can make an exception to the other. A tie is off. A set's sketch has its members, and
 * never quantiles. */
enum sketch_use sketch_rule_apply(const struct sketch_rule *rule, struct text key);

/* Lists of spans of time. All zero is empty. */
#pragma once

#include "daemon/series/grid.h"

struct spans {
    struct time_span *at;
    size_t count, capacity;
};

/* Sorts the spans and joins those that overlap. With `joins_neighbours` it also joins those that
 * only touch. */
void spans_join(struct spans *spans, bool joins_neighbours);

/* In a joined list: the place of the first span that ends after `time_ms`, or `count`. */
size_t spans_find(const struct spans *spans, int64_t time_ms);

/* Cuts the spans to `limit`, joins them, and returns their length in all. */
int64_t spans_keep_within(struct spans *spans, struct time_span limit);

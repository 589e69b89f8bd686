/* Lays out the buckets of a timeline. */
#pragma once

#include "daemon/query/window.h"

/* Fills `timeline` with spans that do not overlap, each of which holds one or more whole buckets of
 * the window. Those in the same step share one. With no step, each has its own. */
void timeline_lay_out(struct spans *timeline, const struct window *window, int64_t step_ms);

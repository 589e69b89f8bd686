/* Turns a series or a group into the Statistics message of a reply. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/query/figures.h"

/* The message lives in `arena`, with its own copy of the key. */
Welford__Statistics *statistics_describe(const struct group *group, const struct window *window,
                                         const struct spans *timeline, const struct detail *detail,
                                         struct arena *arena);

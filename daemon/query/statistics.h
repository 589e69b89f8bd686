/* A series or a group as a reply puts it. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/query/groups.h"

/* It lives in `arena`, with a copy of the key. */
Welford__Statistics *statistics_describe(const struct group *group, const struct window *window,
                                         struct arena *arena);

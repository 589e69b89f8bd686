/* Works out what a reply has beyond the moments: rates, quantiles and distinct counts. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/query/groups.h"
#include "proto/statistic.h"

/* What a query wants of each series' sketch. */
struct detail {
    bool has_histogram;
    struct quantiles quantiles;
};

bool detail_init(struct detail *detail, const Welford__Query *query, struct error *error);

/* `span_ms` is the time that the group's samples are from. The message lives in `arena`. */
Welford__Figures *figures_describe(const struct group *group, const struct detail *detail,
                                   int64_t span_ms, struct arena *arena);

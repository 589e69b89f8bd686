/* The names with the most series, counted a bounded step at a time. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/replica/snapshot.h"
#include "proto/error.h"

#define CENSUS_NAMES 10

struct census {
    struct order_cursor cursor;
    struct name_count {
        struct text name;
        uint64_t series;
    } current, top[CENSUS_NAMES]; /* the largest first */
};

/* It walks every key, so it is taken only near --max-series. */
static inline bool census_is_due(const struct snapshot *snapshot)
{
    return snapshot->series_count * 10 >= snapshot->max_series * 9;
}

/* The caller holds `snapshot` for as long as it uses the census. */
void census_begin(struct census *census, const struct snapshot *snapshot);

/* True once it is complete. */
bool census_step(struct census *census);
size_t census_encode(const struct census *census, struct arena *arena, Welford__Name ***names);

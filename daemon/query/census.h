/* A census finds the names with the most series, a bounded step at a time. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/replica/cap.h"
#include "proto/key.h"

#define CENSUS_NAMES 10

struct census {
    struct order_cursor cursor;
    struct name_count {
        struct text name;
        uint64_t series;
    } current, top[CENSUS_NAMES]; /* the largest first */
};

/* Whether a census is worth taking. It walks every key, so it is due only once a long key would
 * need the reserve of --max-series. */
static inline bool census_is_due(const struct snapshot *snapshot)
{
    size_t margin = size_min(cap_reserve(snapshot), KEY_MAX_BYTES / KEY_COST_BYTES - 1);
    return cap_used(snapshot) + margin >= cap_reserve_start(snapshot);
}

/* The caller holds `snapshot` for as long as it uses the census. */
void census_begin(struct census *census, const struct snapshot *snapshot);

/* Counts some more keys. Returns true once the census is complete. */
bool census_step(struct census *census);
size_t census_encode(const struct census *census, struct arena *arena, Welford__Name ***names);

#include "daemon/replica/cap.h"

void cap_settle(struct snapshot *working, size_t before, size_t peak)
{
    size_t cap = working->max_series, start = cap_reserve_start(working);
    size_t overshoot = working->overshoot, used = size_max(before - overshoot, start);
    if (used < cap && peak - overshoot > cap)
        overshoot = peak - (used + (cap - used + 1) / 2);
    size_t cost = order_cost(working->order);
    overshoot -= size_min(overshoot, peak - cost);
    /* The cap may have been raised since. */
    working->overshoot = size_min(overshoot, cost > start ? cost - start : 0);
}

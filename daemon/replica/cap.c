#include "daemon/replica/cap.h"

#include "proto/key.h"

/* Removals or a higher cap can have left less above the middle than was counted. */
static size_t overshoot(const struct snapshot *snapshot)
{
    size_t cost = order_cost(snapshot->order), middle = cap_reserve_middle(snapshot);
    return size_min(snapshot->overshoot, cost > middle ? cost - middle : 0);
}

size_t cap_used(const struct snapshot *snapshot)
{
    return order_cost(snapshot->order) - overshoot(snapshot);
}

void cap_count_new(struct snapshot *working, const struct key *key)
{
    working->overshoot = overshoot(working);
    /* The reserve admits no name that is this large. */
    if (order_cost(working->order) >= cap_reserve_middle(working) &&
        order_name_cost(working->order, key_name(key_view(key))) > cap_reserve(working) / 2)
        working->overshoot += key_cost(key);
}

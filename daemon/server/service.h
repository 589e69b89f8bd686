/* What a node's workers share. All but the last three fields are fixed before the workers start. */
#pragma once

#include "daemon/cluster/cluster.h"
#include "daemon/server/feeding.h"
#include "daemon/server/refusals.h"

struct service {
    const struct protocol *const *protocols; /* ends in NULL */
    const struct config *config;
    const struct seat *seat;
    struct cluster *cluster;
    struct store *store;
    uint64_t store_id;
    bool durable; /* the store has a disk */
    int64_t started_us;
    unsigned max_connections;    /* lower than the setting if descriptors are short */
    struct worker **workers;     /* config->threads of them */
    VEC(void *) protocol_states; /* one for each protocol that was opened */

    atomic_uint connections;
    struct refusals refusals;
    struct feeding feeding;
};

/* What a node's workers share. The plain fields are fixed before the workers start. */
#pragma once

#include "daemon/cluster/cluster.h"
#include "daemon/intake/receipts.h"
#include "daemon/native/parser/streams.h"
#include "daemon/server/refusals.h"

struct service {
    const struct config *config;
    const struct seat *seat;
    struct cluster *cluster;
    struct store *store;
    uint64_t store_id;
    bool durable;
    int64_t started_us;
    unsigned max_connections;
    struct worker **workers; /* config->threads of them */

    atomic_uint connections;
    struct refusals refusals;
    struct statsd_node *statsd;
    pthread_mutex_t streams_lock;
    struct streams streams;
    pthread_mutex_t receipts_lock;
    struct receipts receipts;
    int64_t receipts_warn_ms; /* no warning about them is logged before then; under their lock */
};

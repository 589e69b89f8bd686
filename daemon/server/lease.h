/* A question's hold on a snapshot. An old snapshot keeps a copy of all that changed since, so a
 * lease is taken back when it is too old, or when a worker has too many epochs on lease. */
#pragma once

#include "daemon/server/worker.h"

#define LEASE_MAX_MS 60000
#define LEASE_MAX_EPOCHS 8

struct lease {
    struct worker *worker;
    /* Called when the lease is taken back. Its holder must not use the snapshot again. */
    void (*revoked)(struct lease *lease, const struct error *error);

    struct snapshot *snapshot; /* NULL while it holds none */
    int64_t deadline_ms;
    TAILQ_ENTRY(lease) link;
};

/* Holds the worker's newest snapshot. */
void lease_take(struct lease *lease);
/* Gives the lease its whole time again. */
void lease_renew(struct lease *lease);
void lease_end(struct lease *lease);

/* Takes back the leases that are past their deadline. The worker calls it on each tick. */
void leases_expire(struct worker *worker);

#include "daemon/server/lease.h"

/* Leases are listed as they were taken, so those of one epoch are neighbours. */
static bool is_only_holder(struct lease *lease)
{
    const struct lease *before = TAILQ_PREV(lease, leases, link), *after = TAILQ_NEXT(lease, link);
    return !(before && before->snapshot == lease->snapshot) &&
           !(after && after->snapshot == lease->snapshot);
}

void lease_end(struct lease *lease)
{
    if (!lease->snapshot)
        return;
    lease->worker->leased_epochs -= is_only_holder(lease);
    TAILQ_REMOVE(&lease->worker->leases, lease, link);
    snapshot_release(lease->snapshot);
    lease->snapshot = NULL;
}

static void revoke_lease(struct lease *lease, const struct error *error)
{
    lease_end(lease);
    lease->revoked(lease, error);
}

void lease_renew(struct lease *lease)
{
    lease->deadline_ms = worker_now_ms(lease->worker) + LEASE_MAX_MS;
}

void lease_take(struct lease *lease)
{
    struct worker *worker = lease->worker;
    lease->snapshot = snapshot_hold(worker->snapshot);
    lease_renew(lease);
    TAILQ_INSERT_TAIL(&worker->leases, lease, link);
    worker->leased_epochs += is_only_holder(lease);
    /* The newest epoch is allowed on top, since the worker holds its snapshot anyway. */
    while (worker->leased_epochs > LEASE_MAX_EPOCHS + 1) {
        struct error error;
        error_format(&error, REASON(OVERLOADED),
                     "answers from over %d earlier epochs were still being read, and this one is "
                     "the oldest",
                     LEASE_MAX_EPOCHS);
        revoke_lease(TAILQ_FIRST(&worker->leases), &error);
    }
}

void leases_expire(struct worker *worker)
{
    for (struct lease *lease = TAILQ_FIRST(&worker->leases), *next; lease; lease = next) {
        next = TAILQ_NEXT(lease, link);
        if (lease->deadline_ms > worker_now_ms(worker))
            continue;
        struct error error;
        error_format(&error, REASON(TIMED_OUT), "the answer was not read within %d s",
                     LEASE_MAX_MS / 1000);
        revoke_lease(lease, &error);
    }
}

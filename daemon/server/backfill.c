#include "daemon/server/backfill.h"

/* The old samples between the node's sockets and a round. */
#define MAX_WAITING_BYTES (64u << 20)
/* The samples that wait for the archive's files, in the whole cluster. */
#define MAX_UNFILED_BYTES (64u << 20)

static bool is_past_bounds(const struct worker *worker, size_t times)
{
    return cluster_old_bytes(worker->service->cluster) >= times * MAX_WAITING_BYTES ||
           worker->snapshot->unfiled_bytes >= times * MAX_UNFILED_BYTES;
}

bool backfill_must_wait(const struct worker *worker)
{
    return sealing_is_full_of_old(&worker->sealing) || is_past_bounds(worker, 1);
}

bool backfill_is_full(const struct worker *worker)
{
    return is_past_bounds(worker, 2);
}

double backfill_old_before(struct worker *worker)
{
    worker_set_time(worker);
    const struct intake *intake = &worker->intake;
    double origin_ms = (double)intake->snapshot->history.grid.origin_unix_ms;
    return ((double)intake->old_before_ms + origin_ms) / 1e3;
}

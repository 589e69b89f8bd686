/* The independent account of lasting nodes.
 *
 * Jobs form a tree of descent: each goes on from one state of an earlier job. chronicle.h checks
 * every epoch against the one before, so no sample is doubled or lands in another series. Beyond
 * that, audit.c and plans.c check each job:
 *
 *   - Every node has the same bits for an epoch, whether it kept its replica, reloaded it, or read
 *     it from its disk. A replica that equals the source's is not reloaded.
 *   - A node that holds the history lacks none of it, unless there was a take-over. Any other keeps
 *     within --history-memory.
 *   - Two jobs never advance one cluster, and no two that publish have the same generation. Only a
 *     take-over may split a cluster, and it is always reported.
 *   - The cluster's clock goes back neither from a state to the next nor on any node.
 *   - The settings are those of the hostfile's first host, or else those of the state.
 *
 * promises.c checks what the cluster has told its clients:
 *
 *   - An acknowledged batch is counted in the end, unless its store was lost before it was trimmed.
 *   - A batch is trimmed from its journal, and a delete confirmed, only once most voters' disks
 *     have it. Every later job has it. A take-over may abandon it, but not if a node in it has it,
 *     and not without a word.
 *   - A fresh answer has all that was acknowledged before by the nodes that it does not call late.
 *   - Each command gets one result, and runs at most once. */
#pragma once

#include "tests/sim/service/service.h"

static inline size_t sequence_of(uint64_t epoch)
{
    return (size_t)(epoch % (UINT64_C(1) << EPOCH_SEQUENCE_BITS));
}

static inline const char *name_of(const struct process *process)
{
    return process->rank.host->name;
}

/* ---- audit.c ---- */

/* The world's plain job is the first in the tree of descent. */
void audit_upgrade(struct service *service);

void audit_joining(struct seat *seat, const Piece__Join *join);
void audit_advanced(struct process *process);
void audit_published(struct process *process);
void audit_barred(struct process *process);
void audit_left(struct process *process, const char *cause);

/* Checks that the state on the disk, if any, loads to the bits that its epoch had. */
void audit_disk(struct service *service, const struct disk *disk);

/* The state that the disk keeps, or job 0's. */
struct state_id audit_state_on(const struct disk *disk);

/* Returns NULL for a number that is no launch's. */
struct launch *audit_launch(const struct service *service, unsigned number);

/* Whether a take-over or a new cluster lies between the two jobs. */
static inline bool launches_are_apart(const struct launch *a, const struct launch *b)
{
    return a->cluster != b->cluster || a->take_overs != b->take_overs;
}

/* ---- plans.c ---- */

/* The root has made the plan. plans_check follows once the root has the job's state, and
 * plans_check_notices with its first epoch. */
void plans_take(struct launch *launch, const Piece__Plan *plan);
void plans_check(struct launch *launch);
void plans_check_notices(const struct launch *launch, const struct snapshot *snapshot);
void plans_noted(struct process *process, const struct work *note);

/* Whether any plan has had this store among its voters. */
bool plans_had_voter(const struct service *service, uint64_t store);

/* ---- promises.c ---- */

struct promises *promises_new(void);
void promises_free(struct promises *promises);

/* The job has let the store drop its deltas up to this one. */
void promises_trimmed(struct launch *launch, uint64_t store, uint64_t delta);
/* The store has lost its deltas after `last`. Call it before the ledger is told. */
void promises_store_lost(struct service *service, uint64_t store, uint64_t last);
/* The job has reported that it lacks these deltas of the store. */
void promises_loss_reported(struct service *service, uint64_t store, uint64_t first, uint64_t last);
void promises_result(struct process *process, const struct work *result);

/* The job has published its first epoch. */
void promises_check_start(struct launch *launch);
void promises_check_fresh(struct process *process, uint64_t acknowledgements);
/* Every host has been in this job for a fresh query. Returns how many acknowledged batches it
 * lacks. */
size_t promises_check_end(struct launch *launch);

/* What the cluster's state should be after each epoch of each job: which batches it has counted and
 * when, and which series it has removed since. A job goes on from the epoch that it loads. Then:
 *
 *   - A receipt shows that an epoch counted its batch. No batch is counted twice.
 *   - A shared series is exactly the batches counted since it was last removed, and a window is
 *     exactly those of them in its stated span.
 *   - Each batch is in the one bucket whose span has its time, however late it was counted. That
 *     bucket is no wider than the batch's age allows. A series' `last` is its latest sample.
 *   - A series goes only by a delete, or when it has been idle for --expire; and then it does go.
 *   - A job's recovered state is that of the epoch that it loaded. */
#pragma once

#include "tests/sim/rank.h"

#define ALL_SHARED UINT32_MAX

struct chronicle *chronicle_new(void);
void chronicle_free(struct chronicle *chronicle);

/* Whether the root's newest epoch has counted the batch. */
bool chronicle_has(const struct world *world, size_t entry);

/* ---- Events ---- */

void chronicle_loaded(struct world *world, const struct disk *disk);
void chronicle_recovered(struct world *world, const struct snapshot *snapshot);

/* The rank's command with this id deletes that shared series, or ALL_SHARED. */
void chronicle_asked(const struct rank *rank, uint64_t command_id, uint32_t series);

/* Checks the result of a command if it was a delete, and returns whether it was. */
bool chronicle_answered(const struct rank *rank, uint64_t command_id, struct work_result result);

/* The root has made an epoch. This is called with the epoch's first piece as `head` before the root
 * logs it, and with NULL as the root publishes it. */
void chronicle_epoch(struct world *world, const struct snapshot *snapshot,
                     const struct piece *head);
void chronicle_job_ended(struct world *world);

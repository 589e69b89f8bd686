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

/* The state after an epoch of the job with this number. Job 0 is the empty state. */
struct state_id {
    unsigned job;
    uint64_t epoch;
};

struct chronicle *chronicle_new(void);
void chronicle_free(struct chronicle *chronicle);

/* Some node may cut time in another way than the cluster, so a bucket may be of any width. */
void chronicle_allow_wide_buckets(struct world *world);

/* The cluster's clock is this far behind the wall clock, which a node with no epoch goes by. */
void chronicle_allow_lag(struct world *world, int64_t lag_ms);

/* Whether that state has counted the batch. The job's epochs must have come with their heads. */
bool chronicle_has(const struct world *world, struct state_id id, size_t entry);

/* ---- A story is one job's part of the chronicle. Several may be written at once. ---- */

struct story *story_new(struct world *world, unsigned job);
void story_free(struct story *story);

/* Whether the root's newest epoch has counted the batch. */
bool story_has(const struct story *story, size_t entry);

/* The job goes on from that state. story_recovered checks that it has done so. */
void story_continue(struct story *story, struct state_id from);
void story_recovered(struct story *story, const struct snapshot *snapshot);

/* The root has made an epoch. `head` may be NULL if no store has the epoch, or if the story already
 * does. */
void story_epoch(struct story *story, const struct snapshot *snapshot, const Piece__Epoch *head);

/* The rank's command with this id deletes that shared series, or ALL_SHARED. */
void story_asked(struct story *story, int rank, uint64_t command_id, uint32_t series);
bool story_has_run(const struct story *story, int rank, uint64_t command_id);

/* Checks a WORK_RESULT if it is a delete's, and returns whether it is. `snapshot` is the rank's
 * newest. */
bool story_answered(const struct story *story, int rank, const struct work *result,
                    const struct snapshot *snapshot);

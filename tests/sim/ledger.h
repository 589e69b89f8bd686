/* The independent account of every batch, against which each epoch is checked.
 *
 * A batch adds integers to series that all batches share: as samples, with a sketch or without, or
 * as the members of a set. It also adds one sample to a series of its own, its receipt, so any
 * snapshot shows which batches it has, and how often. Then:
 *
 *   - Each epoch is the one before with some batches and removals, as chronicle.h checks.
 *   - Every node has the same bits for an epoch.
 *   - A fresh answer has every batch that a node of the job acknowledged before the question.
 *   - A job's first epoch has every batch that its stores committed, except deltas that
 *     --accept-loss named. It also has all that any earlier epoch had, unless the operator went
 *     back on that: after --take-over, only what a keeper that is present had logged.
 *
 * The last two are for plain jobs; service/promises.c has their like for lasting nodes.
 *
 * Every replica holds every receipt, so large jobs go without and check only ledger_check_all. */
#pragma once

#include "tests/sim/rank.h"

#define SHARED_PREFIX "s"
#define RECEIPT_PREFIX "r"
#define LARGEST_VALUE 1000

/* The shared series take turns in this order. */
enum series_type {
    SERIES_TIMING,
    SERIES_SET,
    SERIES_GAUGE,
    SERIES_TYPES
};

static inline enum series_type series_type(const struct world *world, uint32_t series)
{
    return world->setup.omits_sketches ? SERIES_GAUGE : series % SERIES_TYPES;
}

struct batch {
    size_t count;
    uint32_t *ids;
    double *values;
    bool is_run;
    int64_t age_us;  /* its sender dates it this long before its read */
    int64_t time_us; /* of its samples, by its last read */

    /* Where it was last read, and the number of the seal that acknowledges it there. */
    unsigned read_job;
    uint64_t read_store;
    const struct intake *intake;
    uint64_t sequence;

    uint64_t store, delta; /* where it is committed; 0 if it is not, or no longer */
    uint64_t answered;     /* its place among the acknowledgements that nodes sent, from 1 */
    unsigned answered_job;
    bool acknowledged; /* its client has seen the acknowledgement */
    /* It may be lost: its node had no disk, its store was destroyed, or --accept-loss named it. */
    bool excused;
    uint64_t held_since; /* the epoch from which the cluster must have it, or 0 */
    uint64_t seen_in;    /* the epoch of this job that first had it, or 0 */
};

/* The value that a sample of the batch gives to the moments. */
static inline double batch_sample(const struct world *world, const struct batch *batch, size_t i)
{
    return series_type(world, batch->ids[i]) == SERIES_SET ? 1 : batch->values[i];
}

struct ledger *ledger_new(void);
void ledger_free(struct ledger *ledger);

size_t ledger_add_batch(struct world *world);
size_t ledger_batch_count(const struct world *world);
const struct batch *ledger_batch(const struct world *world, size_t entry);

/* Counts the batches that are neither acknowledged nor given up. */
size_t ledger_open_batches(const struct world *world);
uint64_t ledger_acknowledgements(const struct world *world);

/* Counts the batches that the root's newest epoch has. It needs receipts. */
size_t ledger_counted(const struct world *world);

/* Whether keepers may have been left with less than the cluster once had: by --accept-loss, a
 * restored copy, or a job that knew nothing of the one before. */
bool ledger_is_rewound(const struct world *world);
bool ledger_was_restored(const struct world *world, uint64_t store);

/* Whether the job, just launched, knows nothing of the last one. */
bool ledger_would_fork(const struct world *world);

/* ---- Events ---- */

void ledger_read(const struct rank *rank, size_t entry, const struct intake *intake);
void ledger_committed(struct world *world, const struct disk *disk, const struct seal *seal);
void ledger_answered(struct world *world, const struct rank *rank, const struct seal *seal);
void ledger_acknowledged(struct world *world, size_t entry);
void ledger_doubted(struct world *world, size_t entry);

/* The store has lost its deltas after `last`. */
void ledger_destroyed(struct world *world, uint64_t store, uint64_t last, bool restored);
void ledger_noted(struct world *world, const char *note);
void ledger_planned(struct world *world);
void ledger_published(const struct rank *rank);
void ledger_job_ended(struct world *world);

/* ---- Checks ---- */

void ledger_check_fresh(const struct rank *rank, uint64_t acknowledgements);

/* Checks that the snapshot is exactly every batch that was pushed. */
void ledger_check_all(struct world *world, const struct snapshot *snapshot);

/* Checks that the root's newest epoch has every acknowledged batch that is not excused. */
void ledger_check_acknowledged(const struct world *world);

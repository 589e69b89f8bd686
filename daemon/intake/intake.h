/* One worker's delta: where its samples are folded until the next seal. Every protocol feeds it.
 * Only that worker touches it, so nothing here locks.
 *
 * The worker sets the time for each read. The folds hold samples of one history bucket at a time.
 * Samples that their sender dated earlier, and those that no seal took before their bucket ended,
 * wait in a backlog.
 *
 * A series has a slot while a connection holds it or it has unsealed samples. One that the
 * cluster has then keeps the slot until another needs it. */
#pragma once

#include "daemon/intake/node_tag.h"
#include "daemon/intake/quota.h"
#include "daemon/intake/seal.h"
#include "daemon/intake/states.h"
#include "daemon/intake/tally.h"
#include "daemon/replica/snapshot.h"
#include "daemon/stats/fold.h"
#include "daemon/stats/scalar.h"
#include "proto/sample.h"

struct intake_counts {
    uint64_t simd_samples, scalar_samples, summaries;
    uint64_t future_timestamps;
};

/* All zero, with `fold` and `snapshot` set, is empty. */
struct intake {
    const struct fold *fold;
    struct node_tag node_tag;
    struct snapshot *snapshot; /* the worker's newest */

    struct index index;
    VEC(struct slot) slots;
    struct scalar_fold *folds; /* by slot, each on a cache line of its own */
    VEC(uint32_t) free_slots;
    size_t free_slots_taken;
    size_t unadmitted_bytes;
    struct quota quota;

    /* On the cluster's clock. */
    int64_t now_us;            /* the time of the samples being added; it never goes back */
    int64_t from_us, until_us; /* the folds' samples are from one on, and before the other */
    uint32_t tick;             /* from `from_us` to `now_us` */

    /* The next seal. */
    uint64_t sequence;
    VEC(uint32_t) changed;
    VEC(struct moments) spilled;
    struct backlog backlog;
    VEC(struct stream_mark) marks;
    VEC(struct receipt_mark) receipts;

    struct intake_counts counts;
    struct tally *refusals; /* since the caller last took them */
};

/* Whether the folds cannot take samples of that time beside those that they have. A seal is then
 * cheaper than leaving it to intake_set_time, which moves them to the backlog. */
static inline bool intake_is_at_edge(const struct intake *intake, int64_t time_us)
{
    return intake->changed.count > 0 && time_us >= intake->until_us;
}

void intake_set_time(struct intake *intake, int64_t time_us);

/* As a sample's time: that of the read that it came in. */
#define INTAKE_NOW INT64_MAX

/* The time of samples that their sender dated `unix_seconds`. No sample can be later than its read,
 * so a time ahead gives INTAKE_NOW, and one over a minute ahead is counted. */
int64_t intake_time_of(struct intake *intake, double unix_seconds, size_t samples);

/* The key's slot, with one more hold on it. */
bool intake_hold(struct intake *intake, struct text key, uint32_t *slot, struct error *error);
void intake_release(struct intake *intake, uint32_t slot);

/* Valid until the slot's next sample or the next snapshot: either can replace the copy. */
static inline struct text intake_key(const struct intake *intake, uint32_t slot)
{
    return key_view(intake->slots.at[slot].key);
}

/* Whether the slot's series has a place in the cluster. */
bool intake_has_place(const struct intake *intake, uint32_t slot);

/* These count what they refuse in `refusals`. */
void intake_add_slowly(struct intake *intake, uint32_t slot, double value);
void intake_add_weighted(struct intake *intake, uint32_t slot, double value, double weight);
void intake_add_dated(struct intake *intake, uint32_t slot, double value, double weight,
                      int64_t time_us);
void intake_add_run(struct intake *intake, uint32_t slot, const Welford__Run *run);
void intake_add_summary(struct intake *intake, uint32_t slot, const Welford__Summary *summary);

/* `folded` holds `count` valid samples. It is weighed in place. */
void intake_add_folded(struct intake *intake, uint32_t slot, struct moments *folded, size_t count,
                       double weight);

/* values[i] goes to slots[ids[i]]. Neither column need be aligned. */
void intake_add_scattered(struct intake *intake, const uint32_t *slots, const uint32_t *ids,
                          const double *values, size_t count);

/* The same, to the slot first_slot + ids[i]. */
void intake_add_adjacent(struct intake *intake, uint32_t first_slot, const uint32_t *ids,
                         const double *values, size_t count);

/* Whether the fold has begun and has room, and the value is good. */
static inline bool intake_can_step(const struct scalar_fold *fold, double value)
{
    return scalar_fold_steps(fold) - 1 < FOLD_MAX_STEPS - 1 && value_is_valid(value);
}

static inline void intake_add(struct intake *intake, uint32_t slot, double value)
{
    struct scalar_fold *fold = &intake->folds[slot];
    if (intake_can_step(fold, value)) {
        scalar_fold_step(fold, value, intake->tick);
        intake->counts.scalar_samples++;
    } else {
        intake_add_slowly(intake, slot, value);
    }
}

static inline bool intake_is_empty(const struct intake *intake)
{
    return intake->changed.count == 0 && intake->backlog.deltas.count == 0 &&
           intake->marks.count == 0 && intake->receipts.count == 0;
}

/* Takes all that was added since the last seal. */
struct seal *intake_seal(struct intake *intake);

/* Takes the marks alone: the samples stay for a later seal. */
struct seal *intake_seal_marks(struct intake *intake);

/* `snapshot` includes the seals before the one numbered `sequence`. The caller holds it until the
 * next such call has returned. */
void intake_set_snapshot(struct intake *intake, struct snapshot *snapshot, uint64_t sequence);

void intake_free(struct intake *intake);

/* One worker's delta: where its samples are folded until the next seal. Every protocol feeds it.
 * Only that worker touches it, so nothing here locks.
 *
 * A series has a slot while a connection holds it or it has unsealed samples. One that the
 * cluster has then keeps the slot until another needs it. */
#pragma once

#include "daemon/ingest/node_tag.h"
#include "daemon/ingest/seal.h"
#include "daemon/ingest/tally.h"
#include "daemon/moments/fold.h"
#include "daemon/moments/scalar.h"
#include "daemon/replica/snapshot.h"
#include "proto/sample.h"

/* Where a slot's series stands, until it has an id in the snapshot. */
#define SLOT_UNADMITTED NO_ID        /* it has no place under --max-series */
#define SLOT_UNCONFIRMED (NO_ID - 1) /* it has one, which no snapshot counts yet */
#define SLOT_CONFIRMED (NO_ID - 2)   /* its next sample looks up the id */

struct slot {
    const struct key *key; /* with an id, the snapshot's; until then, its own */
    uint32_t id;
    unsigned holders : 31;
    bool is_listed : 1; /* in `free_slots`, though it may be in use again */
};

struct intake_counts {
    uint64_t simd_samples, scalar_samples, summaries;
};

struct admission {
    uint32_t slot;
    uint64_t sequence; /* of the seal with its first sample */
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
    VEC(struct admission) unconfirmed; /* new series that no snapshot has counted yet */

    /* The next seal. */
    uint64_t sequence;
    VEC(uint32_t) changed;
    VEC(struct moments) spilled;
    VEC(struct stream_mark) marks;

    struct intake_counts counts;
    struct tally *refusals; /* since the caller last took them */
};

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
    return fold->steps - 1 < FOLD_MAX_STEPS - 1 && value_is_valid(value);
}

static inline void intake_add(struct intake *intake, uint32_t slot, double value)
{
    struct scalar_fold *fold = &intake->folds[slot];
    if (intake_can_step(fold, value)) {
        scalar_fold_step(fold, value);
        intake->counts.scalar_samples++;
    } else {
        intake_add_slowly(intake, slot, value);
    }
}

static inline bool intake_is_empty(const struct intake *intake)
{
    return intake->changed.count == 0 && intake->marks.count == 0;
}

/* Takes all that was added since the last seal. */
struct seal *intake_seal(struct intake *intake);

/* Takes the marks alone: the samples stay for a later seal. */
struct seal *intake_seal_marks(struct intake *intake);

/* `snapshot` includes the seals before the one numbered `sequence`. The caller holds it until the
 * next such call has returned. */
void intake_set_snapshot(struct intake *intake, struct snapshot *snapshot, uint64_t sequence);

void intake_free(struct intake *intake);

/* The two state machines that an intake keeps for each slot: whether the slot's series is admitted
 * to the cluster, and whether the slot has samples for the next seal. slots.c moves the first and
 * intake.c the second, except where the tables say otherwise. */
#pragma once

#include "daemon/intake/sketch_rule.h"
#include "daemon/series/index.h"
#include "daemon/stats/scalar.h"

/* How far a slot's series has got towards a place under --max-series and an id. A slot without a
 * key is vacant, and its state means nothing.
 *
 *   From                   To           When
 *   vacant                 UNADMITTED   a new key is held
 *   UNADMITTED, CONFIRMED  HAS_ID       a sample comes, and the snapshot has the series
 *   UNADMITTED, CONFIRMED  UNCONFIRMED  a sample comes, the snapshot lacks it, the quota admits it
 *   UNCONFIRMED            CONFIRMED    a snapshot includes the seal with that sample
 *   HAS_ID                 UNADMITTED   a snapshot shows that the series was removed
 *   UNADMITTED, CONFIRMED  vacant       the slot has neither a holder nor samples
 *   HAS_ID                 vacant       it has neither, and a new key needs a slot
 *
 * Only a sample that finds the fold in FOLD_NEEDS_ADMISSION moves the slot. */
enum slot_state {
    SLOT_UNADMITTED,  /* no sample of the series has been admitted through this slot */
    SLOT_UNCONFIRMED, /* admitted, but in no snapshot yet; the quota holds the slot until then */
    SLOT_CONFIRMED,   /* a snapshot has counted the series; its next sample looks up the id */
    SLOT_HAS_ID,      /* `id` and `key` are those of the series in the worker's snapshot */
};

/* 30 bits hold the largest --max-series, which is 10^9. */
#define SLOT_MAX_ID ((1u << 30) - 1)

struct slot {
    const struct key *key; /* the snapshot's in SLOT_HAS_ID; otherwise a copy that the slot owns */
    unsigned id : 30;      /* valid only in SLOT_HAS_ID */
    enum slot_state state : 2;
    unsigned holders : 28;
    bool has_earlier : 1; /* it has samples apart from its fold: see earlier.h */
    enum sketch_use sketch_use : 2;
    bool is_listed : 1; /* the slot is in `free_slots`, though it may be in use again */
};
_Static_assert(sizeof(struct slot) <= 16, "a seal reads four slots a cache line");

/* Whether a slot has samples for the next seal, and where they are. The state is stored in the
 * slot's scalar fold, so that adding a sample reads one cache line and not the slot as well.
 *
 *   From              To               When
 *   NEEDS_ADMISSION   READY            the slot enters SLOT_HAS_ID (slots.c)
 *   READY             NEEDS_ADMISSION  the slot leaves SLOT_HAS_ID (slots.c)
 *   NEEDS_ADMISSION   CHANGED          a sample comes, and the slot is or becomes SLOT_UNCONFIRMED
 *   READY             CHANGED          a sample comes
 *   CHANGED           SPILLED          the scalar fold is full, or cannot take what comes: a
 *                                      weighted sample, a summary, or the result of a SIMD fold
 *   CHANGED, SPILLED  READY            a seal or the backlog takes the samples, in SLOT_HAS_ID
 *   CHANGED, SPILLED  NEEDS_ADMISSION  the same, in any other state of the slot
 *
 * A new slot starts in NEEDS_ADMISSION. A sample that is dated before its read waits apart
 * (earlier.h), so it must be admitted but does not lead to CHANGED. */
enum fold_state {
    FOLD_NEEDS_ADMISSION, /* no samples, and no id: the next sample may be refused */
    FOLD_READY,           /* no samples, and the series has an id */
    FOLD_CHANGED,         /* the slot is in `changed`, and its samples are in the scalar fold */
    FOLD_SPILLED,         /* it is in `changed`, and its older samples are in `spilled` */
};

/* A fold's `owner_data` has the state in its low bits, and then whether the slot's samples go to a
 * sketch. In FOLD_SPILLED, the bits above those are the slot's index in `spilled`. */
#define FOLD_STATE_MASK 3u
#define FOLD_IS_SKETCHED 4u
#define FOLD_INDEX_SHIFT 3

static inline enum fold_state fold_state(const struct scalar_fold *fold)
{
    return fold->owner_data & FOLD_STATE_MASK;
}

static inline void fold_set_state(struct scalar_fold *fold, enum fold_state state)
{
    fold->owner_data = (fold->owner_data & FOLD_IS_SKETCHED) | state;
}

static inline bool fold_is_sketched(const struct scalar_fold *fold)
{
    return fold->owner_data & FOLD_IS_SKETCHED;
}

static inline uint32_t fold_spilled_index(const struct scalar_fold *fold)
{
    return fold->owner_data >> FOLD_INDEX_SHIFT;
}

static inline bool fold_has_samples(const struct scalar_fold *fold)
{
    return fold_state(fold) == FOLD_CHANGED || fold_state(fold) == FOLD_SPILLED;
}

/* An intake is where one worker folds its samples until the next seal. Every protocol feeds it.
 * Only that worker touches it, so nothing here locks.
 *
 * A protocol holds a key to get a slot, and then adds samples by the slot's number. A series has a
 * slot while something holds it or it has unsealed samples. After that, a series with an id keeps
 * its slot until another key needs it. states.h gives the states of a slot.
 *
 * The worker sets the time for each read. The folds hold samples of one history bucket at a time.
 * Samples that their sender dated earlier, and those that no seal took before their bucket ended,
 * wait apart: see earlier.h. */
#pragma once

#include "daemon/intake/dated_folds.h"
#include "daemon/intake/node_tag.h"
#include "daemon/intake/quota.h"
#include "daemon/intake/seal.h"
#include "daemon/intake/sketching.h"
#include "daemon/intake/states.h"
#include "daemon/intake/tally.h"
#include "daemon/replica/snapshot.h"
#include "daemon/stats/fold.h"
#include "daemon/stats/scalar.h"
#include "proto/sample.h"

/* An agent's batch spans the 10 s since its last one, and so two buckets or, if it is late, three.
 */
#define INTAKE_DATED_BUCKETS 3

struct intake_counts {
    uint64_t simd_samples, scalar_samples, summaries;
    uint64_t future_timestamps;
    uint64_t old_bytes; /* the memory that old samples have taken, sealed or not */
};

/* All that was accepted. A summary counts as one. */
static inline uint64_t intake_counts_total(struct intake_counts counts)
{
    return counts.simd_samples + counts.scalar_samples + counts.summaries;
}

/* An intake that is all zero, apart from `fold` and `snapshot`, is empty and ready for use. */
struct intake {
    const struct fold *fold;
    struct node_tag node_tag;
    struct sketch_rule sketch_rule;
    struct snapshot *snapshot; /* the newest snapshot that the worker has */

    struct index index; /* from a key to its slot */
    VEC(struct slot) slots;
    struct scalar_fold *folds; /* by slot, each on a cache line of its own */
    VEC(uint32_t) free_slots;  /* a queue: the slot that was freed first is reused first */
    size_t free_slots_taken;   /* the head of that queue */
    size_t unadmitted_bytes;   /* the memory of the slots in SLOT_UNADMITTED */
    struct quota quota;

    /* These times are on the cluster's clock. */
    int64_t now_us;            /* the time of the samples being added; it never goes back */
    int64_t from_us, until_us; /* the folds take samples in [from_us, until_us) */
    bool is_time_guessed;      /* now_us is from a snapshot whose clock was a guess */
    uint32_t offset_us;        /* now_us - from_us, as the scalar folds record it */
    int64_t old_before_ms;     /* samples that are dated before it are old: see backlog.h */
    bool refuses_old;          /* the caller has no room for those, and cannot slow their sender */

    /* What the next seal will take. */
    uint64_t sequence;           /* its number among this worker's seals */
    VEC(uint32_t) changed;       /* the slots that have samples */
    VEC(struct moments) spilled; /* the older samples of the slots in FOLD_SPILLED */
    struct sketching sketching;
    struct dated_folds dated[INTAKE_DATED_BUCKETS];
    size_t dated_count;          /* of those, the ones that are open */
    struct backlog backlog;      /* its ids are slots */
    VEC(uint32_t) earlier_slots; /* the slots that have samples in either */
    size_t old_bytes;            /* the memory that old samples take in the backlog */
    VEC(struct stream_mark) marks;
    VEC(struct receipt_mark) receipts;
    struct feed_marks feed_marks;

    struct intake_counts counts;
    struct tally *refusals; /* the samples refused since the caller last took this tally */
};

/* Whether the folds have samples, and `time_us` is too late to share them: it is past their bucket,
 * or past what an offset can hold. Sealing first is then cheaper than letting intake_set_time move
 * those samples to the backlog. */
static inline bool intake_is_at_edge(const struct intake *intake, int64_t time_us)
{
    return intake->changed.count > 0 && time_us >= intake->until_us;
}

/* Sets the time of the samples that follow. A time before the current one counts as the current,
 * unless that was a guess. */
void intake_set_time(struct intake *intake, int64_t time_us);

/* Passed as a sample's time, it means the time of the read that brought the sample. */
#define INTAKE_NOW INT64_MAX

/* Converts a sender's timestamp to the cluster's clock. No sample can be later than its read, so a
 * time ahead gives INTAKE_NOW. If it is over a minute ahead, `samples` is added to
 * `future_timestamps`. */
int64_t intake_time_of(struct intake *intake, double unix_seconds, size_t samples);

static inline double intake_unix_seconds(const struct intake *intake, int64_t time_us)
{
    return (double)intake->snapshot->history.grid.origin_unix_ms / 1e3 + (double)time_us / 1e6;
}

/* Finds or makes the slot of the key, after --tag-by-node, and holds it until intake_release. It
 * does not check --max-series: the slot's first sample does. */
bool intake_hold(struct intake *intake, struct text key, uint32_t *slot, struct error *error);
void intake_release(struct intake *intake, uint32_t slot);

/* Says whether the slot's next samples are cells of a table, which by default have no sketch. */
void intake_set_column(struct intake *intake, uint32_t slot, bool is_column);

/* The slot's key. The text is valid until the slot's next sample or the next snapshot, because
 * either can replace the slot's copy. */
static inline struct text intake_key(const struct intake *intake, uint32_t slot)
{
    return key_view(intake->slots.at[slot].key);
}

/* Whether the slot's series counts under --max-series: it was admitted, or the snapshot has it. */
bool intake_has_place(const struct intake *intake, uint32_t slot);

/* Makes sure that the slot's series has a place under --max-series, or else counts that many
 * samples as refused. Each intake_add function does this itself. */
bool intake_admit(struct intake *intake, uint32_t slot, size_t samples);

/* Call it some time before adding a sample to the slot. */
PREFETCHER intake_prefetch(const struct intake *intake, uint32_t slot, bool is_dated)
{
    if (!is_dated || intake->dated_count == 0)
        __builtin_prefetch(&intake->folds[slot]);
    for (size_t i = 0; is_dated && i < intake->dated_count; i++)
        if (slot < intake->dated[i].capacity)
            __builtin_prefetch(&intake->dated[i].folds[slot]);
}

/* Counts refused samples of the slot in `refusals`. It may put the key before the error's text. */
void intake_refuse(struct intake *intake, uint32_t slot, struct error *error, size_t count);

/* Each intake_add function counts the samples that it refuses in `refusals`. intake_add_slowly is
 * the part of intake_add that is not inline, for a fold that is empty or full, or a bad value. */
void intake_add_slowly(struct intake *intake, uint32_t slot, double value);
void intake_add_dated(struct intake *intake, uint32_t slot, double value, double weight,
                      int64_t time_us);
void intake_add_run(struct intake *intake, uint32_t slot, const Welford__Run *run);
void intake_add_summary(struct intake *intake, uint32_t slot, const Welford__Summary *summary);

/* Adds valid moments that are not empty, as a summary, with the sketch of their samples if any. */
void intake_add_moments(struct intake *intake, uint32_t slot, struct moments moments,
                        struct text sketch, int64_t time_us);

/* Adds a member to the slot of a set, as a sample of 1. */
void intake_add_member(struct intake *intake, uint32_t slot, struct text member, int64_t time_us);

/* Adds a run with the result of its SIMD fold. It changes `folded`, by applying the weight and the
 * time in place. */
void intake_add_folded(struct intake *intake, uint32_t slot, struct moments *folded,
                       const struct run *run);

/* Adds values[i] to the slot slots[ids[i]]. Neither `ids` nor `values` need be aligned. */
void intake_add_scattered(struct intake *intake, const uint32_t *slots, const uint32_t *ids,
                          const double *values, size_t count);

/* Adds values[i] to the slot first_slot + ids[i], which saves intake_add_scattered's lookup. */
void intake_add_adjacent(struct intake *intake, uint32_t first_slot, const uint32_t *ids,
                         const double *values, size_t count);

/* Whether scalar_fold_step may take the value: the fold is neither empty nor full, and the value is
 * valid. A fold that is not empty is already admitted and listed in `changed`. */
static inline bool intake_can_step(const struct scalar_fold *fold, double value)
{
    return scalar_fold_steps(fold) - 1 < FOLD_MAX_STEPS - 1 && value_is_valid(value);
}

/* Adds a sample for which intake_can_step holds. The caller counts it in `scalar_samples`. */
static inline void intake_step(struct intake *intake, struct scalar_fold *fold, uint32_t slot,
                               double value, uint32_t offset_us)
{
    scalar_fold_step(fold, value, offset_us);
    if (fold_is_sketched(fold))
        sketching_note(&intake->sketching, intake->fold, slot, value);
}

static inline void intake_add(struct intake *intake, uint32_t slot, double value)
{
    struct scalar_fold *fold = &intake->folds[slot];
    if (intake_can_step(fold, value)) {
        intake_step(intake, fold, slot, value, intake->offset_us);
        intake->counts.scalar_samples++;
    } else {
        intake_add_slowly(intake, slot, value);
    }
}

static inline void intake_add_weighted(struct intake *intake, uint32_t slot, double value,
                                       double weight)
{
    intake_add_dated(intake, slot, value, weight, INTAKE_NOW);
}

static inline bool intake_is_empty(const struct intake *intake)
{
    return intake->changed.count == 0 && intake->earlier_slots.count == 0 &&
           intake->marks.count == 0 && intake->receipts.count == 0 &&
           feed_marks_are_empty(&intake->feed_marks) &&
           !quota_awaits_seal(&intake->quota, intake->sequence);
}

/* Moves all the samples and marks since the last seal into a new seal, which the caller owns. */
struct seal *intake_seal(struct intake *intake);

/* Seals only the marks of streams and receipts. The samples stay for a later seal. */
struct seal *intake_seal_marks(struct intake *intake);

/* Moves the intake to a newer snapshot, which includes this worker's seals before the one numbered
 * `sequence`. Slots point at its keys, so the caller holds it until the next such call has
 * returned. */
void intake_set_snapshot(struct intake *intake, struct snapshot *snapshot, uint64_t sequence);

void intake_free(struct intake *intake);

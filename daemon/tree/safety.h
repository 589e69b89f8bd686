/* Decides whether a job may start, and from whose state. safety.c states the rule for a plain job,
 * and majority.c the rule for lasting nodes. Both return the violations that they find as data, and
 * plan_messages.h puts them into words. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/tree/node.h"
#include "daemon/tree/voters.h"

/* Epoch numbers stay below 2^53, so that a double holds them exactly. */
#define MAX_GENERATION ((UINT64_C(1) << (53 - EPOCH_SEQUENCE_BITS)) - 1)

/* The ways to break the rule. Each comment says which stores the violation names. */
enum violation_kind {
    VIOLATION_DISKLESS_ROOT, /* `store` is on disk, and the root's, `other`, is not */
    VIOLATION_COPIES,        /* `store` and `other` have the same id */
    VIOLATION_TWO_CLUSTERS,  /* `store` and `other` have settled in different clusters */
    VIOLATION_ROOT_ABSENT,   /* the last root's store is absent; `store` is a keeper's */
    VIOLATION_NO_KEEPER,     /* so are all its keepers'; `store` has an older state, or is NULL */
    VIOLATION_TWO_PARTS,     /* the state in `store` lacks less than the newest, in `other` */
    VIOLATION_OLD_COPY,      /* the journal of `store` ends before its watermark */
    VIOLATION_DIVERGED,      /* `store` and the state disagree on its watermark's delta */
    VIOLATION_GAP,           /* the journal of `store` is trimmed beyond its watermark */
    VIOLATION_NO_GENERATION, /* the next generation would be above MAX_GENERATION */
    /* The rest are only for lasting nodes. */
    VIOLATION_NO_MAJORITY,  /* too few voters are present; in a take-over, `store` is the source */
    VIOLATION_NO_FOUNDERS,  /* there is no settlement, and these hosts may not found a cluster */
    VIOLATION_NO_FIT_VOTER, /* the job must choose voters, and no node is fit to be one */
    VIOLATION_BARRED,       /* an earlier job has barred `store` */
    VIOLATION_ABANDONED,    /* the state in `store` has deltas that a take-over left behind */
};

struct violation {
    enum violation_kind kind;
    const Piece__Report *store, *other;
};

/* The caller sets the first five fields and zeroes the rest, which a check fills in. After any
 * outcome the caller frees `losses`, `bars` and `watermarks`. The pointers are borrowed. */
struct safety {
    const Piece__Join *join;
    Piece__Report *const *reports; /* in the order of rank and place */
    size_t count;
    int64_t unix_ms;
    struct arena *arena;

    struct violation refusal;     /* the first violation that is not waived */
    VEC(struct violation) losses; /* those that are waived, in the order found */
    VEC(struct violation) bars;   /* one for each node whose store is barred */

    const Piece__Settlement *last;   /* the last settlement; NULL in a new cluster */
    const Piece__Report *source;     /* the store whose state wins; NULL to start with none */
    const Piece__Roster *roster;     /* the roster of that state; empty if there is no source */
    struct roster watermarks;        /* the watermarks of that roster, for look-up */
    uint64_t generation, take_overs; /* for this job */
    bool is_take_over;               /* it goes on without a majority, and chooses new voters */
};

static inline bool report_is_durable(const Piece__Report *report)
{
    return report->path[0] != '\0';
}

/* Each returns whether the job may start. If not, `refusal` says why. */
bool safety_check(struct safety *safety);
bool majority_check(struct safety *safety);

bool safety_is_barred(const struct safety *safety, uint32_t rank);
/* Returns the voter's report if it is present and its vote counts, or NULL. */
const Piece__Report *safety_find_voter(const struct safety *safety, const Piece__Voter *voter);

/* ---- What the two rules share ---- */

/* Records why the job must refuse, and returns false. */
bool safety_refuse(struct safety *safety, enum violation_kind kind, const Piece__Report *store,
                   const Piece__Report *other);
/* Records a violation that --accept-loss can waive, and returns whether it does. */
bool safety_refuse_or_waive(struct safety *safety, enum violation_kind kind,
                            const Piece__Report *store, const Piece__Report *other);

const Piece__Report *safety_find_store(const struct safety *safety, uint64_t store);
const Piece__Roster *safety_roster_of(struct safety *safety, const Piece__Report *report);

bool safety_check_stores(struct safety *safety);
/* Whether the store is a copy that the source's state has left behind. If so, sets `kind`. */
bool safety_is_bad_copy(const struct safety *safety, const Piece__Report *report,
                        enum violation_kind *kind);
bool safety_choose_generation(struct safety *safety);

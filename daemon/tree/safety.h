/* Decides whether a job may start, and from whose state. safety.c states the rule. This module
 * returns the violations that it finds as data, and plan_messages.h puts them into words. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/tree/node.h"
#include "daemon/tree/roster.h"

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
};

struct violation {
    enum violation_kind kind;
    const Piece__Report *store, *other;
};

/* The caller sets the first four fields and zeroes the rest, which safety_check fills in. After any
 * outcome the caller frees `losses` and `watermarks`. The pointers are borrowed. */
struct safety {
    const struct node_setup *setup;
    Piece__Report *const *reports; /* in the order of rank and place */
    size_t count;
    struct arena *arena;

    struct violation refusal;     /* the first violation that is not waived */
    VEC(struct violation) losses; /* those that --accept-loss has waived, in the order found */

    const Piece__Settlement *last; /* the last settlement; NULL in a new cluster */
    const Piece__Report *source;   /* the store whose state wins; NULL to start with none */
    const Piece__Roster *roster;   /* the roster of that state; empty if there is no source */
    struct roster watermarks;      /* the watermarks of that roster, for look-up */
    uint64_t generation;           /* for this job */
};

static inline bool report_is_durable(const Piece__Report *report)
{
    return report->path[0] != '\0';
}

/* Returns whether the job may start. If not, `refusal` says why. */
bool safety_check(struct safety *safety);

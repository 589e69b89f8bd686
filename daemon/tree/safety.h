/* Decides whether a job may start, and from whose state. safety.c states the rule. This module
 * returns the violations that it finds as data, and plan_messages.h puts them into words. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/tree/node.h"

/* Epoch numbers stay below 2^53, so that a double holds them exactly. */
#define MAX_GENERATION ((UINT64_C(1) << (53 - EPOCH_SEQUENCE_BITS)) - 1)

/* The ways to break the rule. Each comment names the fields of the violation that are set. */
enum violation_kind {
    VIOLATION_DISKLESS_ROOT, /* `store` is on disk, and the root's, `other`, is not */
    VIOLATION_COPIES,        /* `store` and `other` have the same id */
    VIOLATION_TWO_CLUSTERS,  /* `store` and `other` have settled in different clusters */
    VIOLATION_ROOT_ABSENT,   /* the store of `last_root` is absent; `store` is a keeper's */
    VIOLATION_NO_KEEPER,     /* so are all its keepers'; `store` has an older state, or is NULL */
    VIOLATION_TWO_PARTS,     /* the state in `store` lacks less than the newest, in `other` */
    VIOLATION_OLD_COPY,      /* the journal of `store` ends before `watermark` */
    VIOLATION_DIVERGED,      /* `store` and the state mean different deltas by `watermark` */
    VIOLATION_GAP,           /* the journal of `store` is trimmed beyond `watermark` */
    VIOLATION_NO_GENERATION, /* the next generation would be above MAX_GENERATION */
};

struct violation {
    enum violation_kind kind;
    const Piece__Report *store, *other;
    uint64_t watermark;
    const char *last_root; /* the name of the last settlement's root */
};

/* It points into the reports and the arena. The caller frees `losses` after any outcome. */
struct verdict {
    struct violation refusal;     /* the first violation that is not waived */
    VEC(struct violation) losses; /* those that --accept-loss has waived, in the order found */

    const Piece__Settlement *last; /* the last settlement; NULL in a new cluster */
    const Piece__Report *source;   /* the store whose state wins; NULL to start with none */
    const Piece__Roster *roster;   /* the roster of that state; empty if there is no source */
    uint64_t generation;           /* for this job */
};

static inline bool report_is_durable(const Piece__Report *report)
{
    return report->path[0] != '\0';
}

/* Fills in `verdict`, and returns whether the job may start. If not, only its `refusal` counts.
 * The reports must be in the order of rank and place. */
bool safety_check(const struct node_setup *setup, Piece__Report *const *reports, size_t count,
                  struct arena *arena, struct verdict *verdict);

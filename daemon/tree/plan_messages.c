#include "daemon/tree/plan_messages.h"

#include <inttypes.h>

bool plan_explain_refusal(const struct safety *safety, struct error *error)
{
    const Piece__Report *store = safety->refusal.store, *other = safety->refusal.other;
    switch (safety->refusal.kind) {
    case VIOLATION_DISKLESS_ROOT:
        return error_set(error, REASON(FAILED),
                         "%s has a state folder, so the root (%s) needs --state-dir too",
                         store->node, other->node);
    case VIOLATION_COPIES:
        return error_set(error, REASON(FAILED),
                         "%s on %s and %s on %s are copies of one store; move the copy aside",
                         other->path, other->host, store->path, store->host);
    case VIOLATION_TWO_CLUSTERS:
        return error_set(error, REASON(FAILED),
                         "%s refuses to join: its store %s is another cluster's than %s on %s. "
                         "Move aside the one that does not belong, or start without its host",
                         store->node, store->path, other->path, other->host);
    case VIOLATION_ROOT_ABSENT:
        return error_set(error, REASON(FAILED),
                         "the store of the last root, %s, is not in this job. Bring it back, or "
                         "start once with --take-over to go on from the keeper %s",
                         safety->last->root_node, store->node);
    case VIOLATION_NO_KEEPER:
        return error_set(error, REASON(FAILED),
                         "no keeper's store is in this job, not even that of the last root, %s. "
                         "Bring one back, or start once with --take-over --accept-loss to go on "
                         "from the surviving journals",
                         safety->last->root_node);
    case VIOLATION_TWO_PARTS:
        return error_set(error, REASON(FAILED),
                         "the cluster has run in two parts, kept by %s and by %s. Start once with "
                         "--take-over --accept-loss to go on from %s, whose state lacks least",
                         other->node, store->node, store->node);
    case VIOLATION_OLD_COPY:
        return error_set(error, REASON(FAILED),
                         "%s refuses to join: its store %s is an old copy, which ends at delta "
                         "%" PRIu64 " where the cluster has %" PRIu64 ". Move that folder aside "
                         "and start again. That loses only what it took since it was restored",
                         store->node, store->path, store->last,
                         roster_watermark(&safety->watermarks, store->store));
    case VIOLATION_DIVERGED:
        return error_set(error, REASON(FAILED),
                         "%s refuses to join: its store %s and the state present have run apart, "
                         "one of them from an old copy. Move that folder aside and start again. "
                         "That loses what it took while they were apart",
                         store->node, store->path);
    case VIOLATION_GAP:
        return error_set(error, REASON(FAILED),
                         "%s refuses to join: the journal in %s starts after delta %" PRIu64
                         ", but the keepers present have it only up to %" PRIu64 ". Bring back a "
                         "keeper with newer state, or start once with --take-over --accept-loss",
                         store->node, store->path, store->trimmed,
                         roster_watermark(&safety->watermarks, store->store));
    case VIOLATION_NO_GENERATION:
        return error_set(error, REASON(FAILED),
                         "this cluster has used all its %" PRIu64 " starts; use a new --state-dir",
                         MAX_GENERATION + 1);
    }
    abort();
}

char *plan_explain_loss(const struct safety *safety, const struct violation *violation)
{
    const Piece__Report *store = violation->store;
    struct error loss;
    if (violation->kind == VIOLATION_NO_KEEPER)
        error_format(&loss, REASON(FAILED), "lost: the state that %s and the other keepers held%s",
                     safety->last->root_node, store ? ", beyond an older copy" : "");
    else if (violation->kind == VIOLATION_TWO_PARTS)
        error_format(&loss, REASON(FAILED),
                     "lost: what only the state on %s held; going on from %s",
                     violation->other->node, store->node);
    else /* VIOLATION_GAP is the only other one that --accept-loss waives. */
        error_format(&loss, REASON(FAILED),
                     "lost: the samples that %s took in its deltas %" PRIu64 " to %" PRIu64,
                     store->node, roster_watermark(&safety->watermarks, store->store) + 1,
                     store->trimmed);
    return arena_copy_string(safety->arena, loss.text);
}

#include "daemon/tree/plan_messages.h"

#include <inttypes.h>

/* Lists the last settlement's voters whose votes this job lacks. */
static const char *list_missing(const struct safety *safety, struct error *list)
{
    const Piece__Settlement *last = safety->last;
    struct voters sets[] = {voters_of(last->old_voters, last->n_old_voters),
                            voters_of_settlement(last)};
    list->text[0] = '\0';
    for (size_t set = 0; set < LENGTH(sets); set++) {
        for (size_t i = sets[set].count; i-- > 0;) {
            const Piece__Voter *voter = &sets[set].at[i];
            if (safety_find_voter(safety, voter) ||
                (set == 0 && voters_find(&sets[1], voter->name)))
                continue;
            struct error rest = *list;
            error_format(list, REASON(FAILED), "%s%s%s", voter->name, rest.text[0] ? ", " : "",
                         rest.text);
        }
    }
    return list->text;
}

static bool explain_no_majority(const struct safety *safety, struct error *error)
{
    struct error list;
    return error_set(
        error, REASON(FAILED),
        "too few of the cluster's voters are here: it lacks %s, or their stores. Bring "
        "them back. If they are gone for good, make sure that they are stopped, and "
        "run welford-launch --take-over",
        list_missing(safety, &list));
}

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
    case VIOLATION_NO_MAJORITY:
        return explain_no_majority(safety, error);
    case VIOLATION_NO_FOUNDERS:
        return error_set(error, REASON(FAILED),
                         "no host here has been in a cluster. A new one is started by the first "
                         "host, %s, with a majority of the first three. Start the service on "
                         "those, or run welford-launch --take-over to begin without them",
                         safety->join->expected_hosts[0]);
    case VIOLATION_NO_FIT_VOTER:
        if (!safety->last)
            return error_set(error, REASON(FAILED),
                             "a new cluster needs a store that works on its first head, %s",
                             safety->reports[0]->node);
        return error_set(error, REASON(FAILED),
                         "no node here can be a voter, which needs a store that works");
    case VIOLATION_BARRED:
    case VIOLATION_ABANDONED:
        break;
    }
    abort();
}

static void explain_take_over(const struct safety *safety, struct error *text)
{
    const Piece__Report *source = safety->source;
    struct error list, from = {.text = "no state"};
    if (source)
        error_format(&from, REASON(FAILED), "the state on %s, which is %" PRId64 " s old",
                     source->node,
                     int64_max(safety->unix_ms - source->live->state_unix_ms, 0) / 1000);
    error_format(text, REASON(FAILED),
                 "took over without %s, from %s. Samples that the cluster counted after that are "
                 "lost, unless a journal still has them",
                 list_missing(safety, &list), from.text);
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
    else if (violation->kind == VIOLATION_NO_MAJORITY)
        explain_take_over(safety, &loss);
    else if (violation->kind == VIOLATION_ABANDONED)
        error_format(&loss, REASON(FAILED),
                     "lost: the samples that only the state on %s held, which the cluster "
                     "abandoned when it went on without a majority of its voters",
                     store->node);
    else /* VIOLATION_GAP is the only other one that can be waived. */
        error_format(&loss, REASON(FAILED),
                     "lost: the samples that %s took in its deltas %" PRIu64 " to %" PRIu64,
                     store->node, roster_watermark(&safety->watermarks, store->store) + 1,
                     store->trimmed);
    return arena_copy_string(safety->arena, loss.text);
}

char *plan_explain_bar(const struct safety *safety, const struct violation *violation)
{
    struct error text;
    error_format(
        &text, REASON(FAILED),
        "store %s is barred: %s. Stop this host's service, move that folder out of the "
        "state folder, and start it again. That loses what it took since the copy was made",
        violation->store->path,
        violation->kind == VIOLATION_OLD_COPY
            ? "it is an old copy, and the cluster has counted more of it than it holds"
            : "it and the cluster have run apart, one of them from an old copy");
    return arena_copy_string(safety->arena, text.text);
}

char *plan_explain_more(struct arena *arena, size_t count, const char *root)
{
    struct error text;
    error_format(&text, REASON(FAILED), "%zu more losses are named in the log on %s", count, root);
    return arena_copy_string(arena, text.text);
}

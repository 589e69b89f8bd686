/* The rule that the start of a plain job must keep.
 *
 * The guarantee. Each delta that a store in the job has committed is counted exactly once. No epoch
 * that a node has answered from is lost, and no epoch's number is used twice.
 *
 * A job goes on from the state in one keeper's store, the source. It then replays each journal
 * above the watermark that this state has for it. The job must refuse unless all of these hold:
 *
 *   1. The stores belong together. The root's is on disk if any is, no two are copies of one store,
 *      and all that have settled did so in one cluster.
 *   2. The source has the newest state that descends from the last settlement, which is the one
 *      with the highest generation in any store present. That settlement's root has its store in
 *      this job.
 *   3. No other state present lacks fewer of the deltas that the journals have trimmed.
 *   4. Each journal continues the source's state. It reaches its watermark, it agrees with the
 *      state on which process took that delta, and it is not trimmed beyond it.
 *   5. There is a generation left above all that the stores have seen.
 *
 * Why that is enough. A state includes exactly the deltas up to its watermarks, since the two are
 * committed together. By 4, the replay adds exactly the rest, and an absent store meets the same
 * test when it returns. A journal is trimmed only up to what every keeper has on disk, so no keeper
 * of the last settlement lacks a trimmed delta, unless the cluster has run in two parts (3). But
 * only the root logs each epoch before a node answers from it, and only the lock on its store shows
 * that it is not running elsewhere. That is why 2 asks for the root's store. By 5, the epochs of
 * this job have new numbers.
 *
 * What the operator can waive. --take-over waives the root's store in 2. The epochs that only the
 * root had logged are then lost, and their deltas are replayed from the journals. --accept-loss
 * waives the rest of 2, all of 3, and the trimming in 4. The job then goes on from the state that
 * lacks least, or from none, and each loss is reported. Nothing waives the other conditions.
 *
 * The rule sees only the stores that are present. If none of them was in the last job, they cannot
 * show what they missed, and the guarantee holds only for the jobs that they know of. */
#include "daemon/tree/safety.h"

#include "daemon/tree/incarnations.h"

bool safety_refuse(struct safety *safety, enum violation_kind kind, const Piece__Report *store,
                   const Piece__Report *other)
{
    safety->refusal = (struct violation){kind, store, other};
    return false;
}

bool safety_refuse_or_waive(struct safety *safety, enum violation_kind kind,
                            const Piece__Report *store, const Piece__Report *other)
{
    if (!safety->join->accept_loss)
        return safety_refuse(safety, kind, store, other);
    vec_push(&safety->losses, (struct violation){kind, store, other});
    return true;
}

const Piece__Report *safety_find_store(const struct safety *safety, uint64_t store)
{
    for (size_t i = 0; i < safety->count; i++)
        if (safety->reports[i]->store == store)
            return safety->reports[i];
    return NULL;
}

const Piece__Roster *safety_roster_of(struct safety *safety, const Piece__Report *report)
{
    return arena_unpack(safety->arena, &piece__roster__descriptor, report->roster.data,
                        report->roster.len);
}

/* ---- 1. The stores belong together ---- */

bool safety_check_stores(struct safety *safety)
{
    const Piece__Report *root = safety->reports[0], *settled = NULL;
    for (size_t i = 0; i < safety->count; i++) {
        const Piece__Report *report = safety->reports[i];
        if (report_is_durable(report) && !report_is_durable(root))
            return safety_refuse(safety, VIOLATION_DISKLESS_ROOT, report, root);
        const Piece__Report *first = safety_find_store(safety, report->store);
        if (first != report)
            return safety_refuse(safety, VIOLATION_COPIES, report, first);
        if (!report->settlement)
            continue;
        if (settled && settled->settlement->cluster != report->settlement->cluster)
            return safety_refuse(safety, VIOLATION_TWO_CLUSTERS, report, settled);
        settled = settled ? settled : report;
    }
    return true;
}

/* ---- 2. The source has the newest state of the last settlement ---- */

static const Piece__Settlement *last_settlement(const struct safety *safety)
{
    const Piece__Settlement *last = NULL;
    for (size_t i = 0; i < safety->count; i++) {
        const Piece__Settlement *settlement = safety->reports[i]->settlement;
        if (settlement && (!last || settlement->generation > last->generation))
            last = settlement;
    }
    return last;
}

/* The store that settled later has the newer state, and the epoch only breaks a tie. A store that
 * missed a take-over can hold a higher epoch, from starts that never reached their rounds. */
static bool has_newer_state(const Piece__Report *a, const Piece__Report *b)
{
    uint64_t a_settled = a->settlement ? a->settlement->generation + 1 : 0;
    uint64_t b_settled = b->settlement ? b->settlement->generation + 1 : 0;
    return a_settled != b_settled ? a_settled > b_settled : a->stored_epoch > b->stored_epoch;
}

/* Whether the keeper's state comes from the job that made the settlement `last`, or from a later
 * one. A store that has not recorded `last` may be one of its keepers, killed before it could. Or
 * its checkpoint is from a start on other hosts, which never settled and so took the same
 * generations. The root that its roster names tells the two apart. */
static bool descends_from(struct safety *safety, const Piece__Report *keeper,
                          const Piece__Settlement *last)
{
    if (epoch_generation(keeper->stored_epoch) < last->generation)
        return false;
    return keeper->store == last->root_store ||
           (keeper->settlement && keeper->settlement->generation == last->generation) ||
           strcmp(safety_roster_of(safety, keeper)->members[0]->name, last->root_node) == 0;
}

/* Returns the store with the newest state that descends from `last`, or NULL if there is none. If
 * `last` is NULL, every store that has a state is a candidate. */
static const Piece__Report *newest_keeper(struct safety *safety, const Piece__Settlement *last)
{
    const Piece__Report *newest = NULL;
    for (size_t i = 0; i < safety->count; i++) {
        const Piece__Report *report = safety->reports[i];
        if (report->roster.len && (!last || descends_from(safety, report, last)) &&
            (!newest || has_newer_state(report, newest)))
            newest = report;
    }
    return newest;
}

static bool choose_source(struct safety *safety)
{
    const Piece__Settlement *last = safety->last = last_settlement(safety);
    if (!last)
        return true;
    safety->take_overs = last->take_overs;
    safety->source = newest_keeper(safety, last);
    if (safety->source)
        return safety->join->take_over || safety_find_store(safety, last->root_store) ||
               safety_refuse(safety, VIOLATION_ROOT_ABSENT, safety->source, NULL);
    safety->source = newest_keeper(safety, NULL);
    return safety_refuse_or_waive(safety, VIOLATION_NO_KEEPER, safety->source, NULL);
}

/* ---- 3. No other state lacks less ---- */

/* Counts the deltas that the journals present have trimmed, and that this keeper's state lacks. */
static uint64_t deltas_missing(struct safety *safety, const Piece__Report *keeper)
{
    struct roster roster = {0};
    roster_copy_watermarks(&roster, safety_roster_of(safety, keeper));
    uint64_t missing = 0;
    for (size_t i = 0; i < safety->count; i++) {
        const Piece__Report *report = safety->reports[i];
        uint64_t watermark = roster_watermark(&roster, report->store);
        missing += report->trimmed > watermark ? report->trimmed - watermark : 0;
    }
    roster_free(&roster);
    return missing;
}

/* A root that was taken over can go on starting alone, and so seem to have the newest state. When
 * the two parts of the cluster meet, one state must go. The one that lacks least stays. */
static bool check_rivals(struct safety *safety)
{
    const Piece__Report *newest = safety->source, *best = newest;
    uint64_t least = newest ? deltas_missing(safety, newest) : 0;
    for (size_t i = 0; i < safety->count && least > 0; i++) {
        const Piece__Report *rival = safety->reports[i];
        uint64_t missing = rival->roster.len ? deltas_missing(safety, rival) : UINT64_MAX;
        if (missing < least ||
            (missing == least && best != newest && has_newer_state(rival, best))) {
            least = missing;
            best = rival;
        }
    }
    safety->source = best;
    return best == newest || safety_refuse_or_waive(safety, VIOLATION_TWO_PARTS, best, newest);
}

/* ---- 4. Each journal continues the source's state ---- */

bool safety_is_bad_copy(const struct safety *safety, const Piece__Report *report,
                        enum violation_kind *kind)
{
    uint64_t watermark = roster_watermark(&safety->watermarks, report->store);
    *kind = report->last < watermark ? VIOLATION_OLD_COPY : VIOLATION_DIVERGED;
    return report->last < watermark || incarnations_diverge(safety->roster, report, watermark);
}

static bool check_journal(struct safety *safety, const Piece__Report *report)
{
    enum violation_kind kind;
    if (safety_is_bad_copy(safety, report, &kind))
        return safety_refuse(safety, kind, report, NULL);
    return report->trimmed <= roster_watermark(&safety->watermarks, report->store) ||
           safety_refuse_or_waive(safety, VIOLATION_GAP, report, NULL);
}

static bool check_journals(struct safety *safety)
{
    safety->roster = safety->source ? safety_roster_of(safety, safety->source)
                                    : arena_message(safety->arena, &piece__roster__descriptor);
    roster_copy_watermarks(&safety->watermarks, safety->roster);
    for (size_t i = 0; i < safety->count; i++)
        if (report_is_durable(safety->reports[i]) && !check_journal(safety, safety->reports[i]))
            return false;
    return true;
}

/* ---- 5. There is a generation left ---- */

bool safety_choose_generation(struct safety *safety)
{
    for (size_t i = 0; i < safety->count; i++) {
        const Piece__Report *report = safety->reports[i];
        /* A lasting node's store can log a job's epochs before it has recorded the generation. */
        uint64_t above = report->stored_epoch ? (epoch_generation(report->stored_epoch)) + 1 : 0;
        above = report->next_generation > above ? report->next_generation : above;
        safety->generation = above > safety->generation ? above : safety->generation;
    }
    return safety->generation <= MAX_GENERATION ||
           safety_refuse(safety, VIOLATION_NO_GENERATION, NULL, NULL);
}

bool safety_check(struct safety *safety)
{
    return safety_check_stores(safety) && choose_source(safety) && check_rivals(safety) &&
           check_journals(safety) && safety_choose_generation(safety);
}

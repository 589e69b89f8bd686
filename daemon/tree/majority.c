/* The rule that a job of lasting nodes must keep. It gives the guarantee of safety.c, with no
 * special place for the last root. The job must refuse unless:
 *
 *   1. The stores belong together, as in safety.c.
 *   2. It has a majority of the voters of the newest settlement present, and of its old voters if
 *      it has any. A new cluster instead needs the first host of the hostfile as its root, and a
 *      majority of the first three.
 *   3. Some node has a state, if there is a settlement. The source is the newest.
 *
 * Why that is enough. A node is in one job at a time, and a job needs the votes of a majority to
 * get anywhere. So any two jobs that get anywhere share a voter, which was in one of them first.
 * It has told the later job the earlier one's generation, settlement and state. Generations thus
 * rise, and the source has every epoch that a majority has stored. Journals are trimmed only up to
 * such an epoch, so the replay adds exactly what the source lacks. A change of voters is settled on
 * a majority of both sets before the old set is dropped, so the argument holds across it.
 *
 * A node that is no voter may have trimmed its history. Its state is passed over for the newest
 * that is whole, which by the same argument has every stored epoch. Only a take-over cannot count
 * on that, and goes on from a trimmed state if that is the newest. But if a node with a whole state
 * has only missed that state's last epoch, no round has followed, so that epoch was never stored.
 *
 * One bad store costs only its own samples. If its journal does not continue the source's state,
 * the store is barred, and its vote does not count. The job starts all the same.
 *
 * Take-overs. --take-over waives 2. So, in effect, does a majority that relies on voters who have
 * no disk and have restarted, since they have forgotten their votes. Either raises `take_overs`,
 * which outranks generations and epochs. So what the other voters did is abandoned when they
 * return. Their journals may then be trimmed beyond their watermarks, and each such loss is
 * reported. A take-over that can already see a loss, or that breaks 3, needs --accept-loss. */
#include "daemon/tree/safety.h"

/* ---- The newest settlement and state ---- */

static bool is_newer_settlement(const Piece__Settlement *a, const Piece__Settlement *b)
{
    if (a->take_overs != b->take_overs)
        return a->take_overs > b->take_overs;
    return a->generation != b->generation ? a->generation > b->generation
                                          : a->n_old_voters < b->n_old_voters;
}

/* Orders the states that have the same count of take-overs. No majority has told a take-over that
 * its source was the newest. So until it has had an epoch, its copy counts as that source does. Of
 * the two, the copy wins only if the take-over has settled. */
static uint64_t order_of(const struct safety *safety, const Piece__Report *report,
                         const Piece__Roster *roster)
{
    if (!roster->is_provisional)
        return 3 * report->stored_epoch + 1;
    return 3 * roster->source_epoch + (safety->take_overs > roster->take_overs ? 2 : 0);
}

static void find_settlement(struct safety *safety)
{
    for (size_t i = 0; i < safety->count; i++) {
        const Piece__Settlement *settlement = safety->reports[i]->settlement;
        if (settlement && (!safety->last || is_newer_settlement(settlement, safety->last)))
            safety->last = settlement;
    }
    safety->take_overs = safety->last ? safety->last->take_overs : 0;
}

static bool is_trimmed(const Piece__Report *report)
{
    return report->live && report->live->is_trimmed;
}

static bool is_better_source(const struct safety *safety, const Piece__Report *report,
                             const Piece__Roster *roster, bool prefers_whole)
{
    if (roster->take_overs != safety->roster->take_overs)
        return roster->take_overs > safety->roster->take_overs;
    uint64_t order = order_of(safety, report, roster);
    uint64_t best = order_of(safety, safety->source, safety->roster);
    if (is_trimmed(report) != is_trimmed(safety->source) && (prefers_whole || order == best))
        return !is_trimmed(report);
    return order > best;
}

static void find_source(struct safety *safety, bool prefers_whole)
{
    for (size_t i = 0; i < safety->count; i++) {
        const Piece__Report *report = safety->reports[i];
        if (report->roster.len == 0)
            continue;
        const Piece__Roster *roster = safety_roster_of(safety, report);
        if (!safety->source || is_better_source(safety, report, roster, prefers_whole)) {
            safety->source = report;
            safety->roster = roster;
        }
    }
    roster_free(&safety->watermarks);
    roster_copy_watermarks(&safety->watermarks, safety->roster);
}

/* A node that has restarted may have had later epochs than its store. */
static bool has_whole_state_just_before(const struct safety *safety)
{
    for (size_t i = 0; i < safety->count; i++) {
        const Piece__Report *report = safety->reports[i];
        if (report->live && report->live->clock_us && !is_trimmed(report) &&
            report->live->job == safety->source->live->job &&
            report->stored_epoch + 1 == safety->source->stored_epoch)
            return true;
    }
    return false;
}

/* ---- Bars ---- */

bool safety_is_barred(const struct safety *safety, uint32_t rank)
{
    for (size_t i = 0; i < safety->bars.count; i++)
        if (safety->bars.at[i].store->rank == rank)
            return true;
    return false;
}

static void find_bars(struct safety *safety)
{
    for (size_t i = 0; i < safety->count; i++) {
        const Piece__Report *report = safety->reports[i];
        enum violation_kind kind = VIOLATION_BARRED;
        if (!safety_is_barred(safety, report->rank) && ((report->live && report->live->is_barred) ||
                                                        safety_is_bad_copy(safety, report, &kind)))
            vec_push(&safety->bars, (struct violation){kind, report, NULL});
    }
}

/* ---- 2. The majority ---- */

const Piece__Report *safety_find_voter(const struct safety *safety, const Piece__Voter *voter)
{
    for (size_t i = 0; i < safety->count; i++) {
        const Piece__Report *report = safety->reports[i];
        if (report->place == 0 && voter_is(voter, report->node, report->store))
            return safety_is_barred(safety, report->rank) ? NULL : report;
    }
    return NULL;
}

/* Whether a majority of these voters is present. With `must_remember`, a voter with no disk counts
 * only if it has not restarted since it was last in a job. */
static bool has_majority(const struct safety *safety, struct voters voters, bool must_remember)
{
    size_t votes = 0;
    for (size_t i = 0; i < voters.count; i++) {
        const Piece__Report *report = safety_find_voter(safety, &voters.at[i]);
        votes += report && (!must_remember || voters.at[i].store || report->settlement);
    }
    return voters.count == 0 || votes >= voters_majority(voters.count);
}

static bool has_majorities(const struct safety *safety, bool must_remember)
{
    const Piece__Settlement *last = safety->last;
    return has_majority(safety, voters_of_settlement(last), must_remember) &&
           has_majority(safety, voters_of(last->old_voters, last->n_old_voters), must_remember);
}

/* Hosts that have lost their stores, or are new, must not found a second cluster beside the one
 * that they are cut off from. */
static bool may_found(const struct safety *safety)
{
    const Piece__Join *join = safety->join;
    struct voters first = {0};
    for (; join->n_expected_hosts >= MAX_VOTERS && first.count < MAX_VOTERS; first.count++)
        first.at[first.count].name = join->expected_hosts[first.count];
    return join->n_expected_hosts == 0 ||
           (strcmp(join->expected_hosts[0], safety->reports[0]->node) == 0 &&
            has_majority(safety, first, false));
}

/* A node can have stored a state from after a take-over, and not yet its settlement. A majority of
 * that state's voters has such a settlement, so a job in which nobody has one lacks them. */
static bool knows_only_of_abandoned_voters(struct safety *safety)
{
    if (safety->roster->take_overs <= safety->take_overs)
        return false;
    Piece__Settlement *last = arena_copy(safety->arena, safety->last, sizeof *last);
    last->n_voters = safety->roster->n_voters;
    last->voters = safety->roster->voters;
    last->n_old_voters = 0;
    safety->last = last;
    safety->take_overs = safety->roster->take_overs;
    return true;
}

static bool check_majority(struct safety *safety)
{
    if (!safety->last)
        return may_found(safety) || safety->join->take_over ||
               safety_refuse(safety, VIOLATION_NO_FOUNDERS, NULL, NULL);
    bool is_outdated = knows_only_of_abandoned_voters(safety);
    if (!is_outdated && has_majorities(safety, true))
        return true;
    safety->take_overs++;
    if (!is_outdated && has_majorities(safety, false))
        return true;
    if (!safety->join->take_over)
        return safety_refuse(safety, VIOLATION_NO_MAJORITY, NULL, NULL);
    safety->is_take_over = true;
    vec_push(&safety->losses, (struct violation){VIOLATION_NO_MAJORITY, safety->source, NULL});
    return true;
}

/* ---- Losses ---- */

/* Whether the journal that is present for this store still has the deltas above its watermark. */
static bool can_replay(const struct safety *safety, uint64_t store)
{
    const Piece__Report *report = safety_find_store(safety, store);
    return report && report->trimmed <= roster_watermark(&safety->watermarks, store);
}

/* Whether this is a state from before a take-over, with deltas that the job cannot replay. */
static bool is_abandoned(struct safety *safety, const Piece__Report *report)
{
    const Piece__Roster *roster = safety_roster_of(safety, report);
    const Piece__Watermarks *marks = roster->watermarks;
    for (size_t i = 0; roster->take_overs < safety->roster->take_overs && i < marks->n_stores; i++)
        if (marks->deltas[i] > roster_watermark(&safety->watermarks, marks->stores[i]) &&
            !can_replay(safety, marks->stores[i]))
            return true;
    return false;
}

static bool check_losses(struct safety *safety)
{
    if (safety->last && !safety->source &&
        !safety_refuse_or_waive(safety, VIOLATION_NO_KEEPER, NULL, NULL))
        return false;
    for (size_t i = 0; i < safety->count; i++) {
        const Piece__Report *report = safety->reports[i];
        if (report->roster.len && is_abandoned(safety, report))
            vec_push(&safety->losses, (struct violation){VIOLATION_ABANDONED, report, NULL});
        if (safety_is_barred(safety, report->rank) || can_replay(safety, report->store))
            continue;
        if (safety->is_take_over && !safety->join->accept_loss)
            return safety_refuse(safety, VIOLATION_GAP, report, NULL);
        vec_push(&safety->losses, (struct violation){VIOLATION_GAP, report, NULL});
    }
    return true;
}

bool majority_check(struct safety *safety)
{
    if (!safety_check_stores(safety))
        return false;
    safety->roster = arena_message(safety->arena, &piece__roster__descriptor);
    find_settlement(safety);
    find_source(safety, false);
    find_bars(safety);
    uint64_t take_overs = safety->take_overs;
    if (!check_majority(safety))
        return false;
    if (safety->source && is_trimmed(safety->source) &&
        (safety->take_overs == take_overs || has_whole_state_just_before(safety)))
        find_source(safety, true);
    return check_losses(safety) && safety_choose_generation(safety);
}

#include "daemon/tree/plan_lasting.h"

#include "daemon/tree/clock.h"
#include "daemon/tree/plan_messages.h"

/* ---- Roles ---- */

static void list_bars(struct planning *planning, const struct safety *safety)
{
    Piece__Plan *plan = &planning->plan;
    plan->bars = ARENA_ARRAY(&planning->arena, Piece__Bar *, safety->bars.count);
    for (size_t i = 0; i < safety->bars.count; i++) {
        const struct violation *violation = &safety->bars.at[i];
        planning->roster->members.at[violation->store->rank]->health->late = true;
        if (violation->kind == VIOLATION_BARRED)
            continue;
        Piece__Bar *bar = arena_message(&planning->arena, &piece__bar__descriptor);
        bar->rank = violation->store->rank;
        bar->text = plan_explain_bar(safety, violation);
        plan->bars[plan->n_bars++] = bar;
    }
}

/* Encodes the voters for the settlement, and lists the ranks of those whose votes count. */
static size_t list_voters(const struct safety *safety, const struct voters *voters,
                          Piece__Voter ***list, uint32_t **ranks)
{
    *list = ARENA_ARRAY(safety->arena, Piece__Voter *, voters->count);
    *ranks = ARENA_ARRAY(safety->arena, uint32_t, voters->count);
    size_t present = 0;
    for (size_t i = 0; i < voters->count; i++) {
        (*list)[i] = arena_copy(safety->arena, &voters->at[i], sizeof voters->at[i]);
        const Piece__Report *report = safety_find_voter(safety, &voters->at[i]);
        if (report)
            (*ranks)[present++] = report->rank;
    }
    return present;
}

/* If a store that could have served is barred, the operator needs to hear of that. */
static bool refuse_unfit(struct safety *safety)
{
    for (size_t i = 0; i < safety->bars.count; i++)
        if (safety->bars.at[i].kind != VIOLATION_BARRED)
            return safety_refuse(safety, safety->bars.at[i].kind, safety->bars.at[i].store, NULL);
    return safety_refuse(safety, VIOLATION_NO_FIT_VOTER, NULL, NULL);
}

/* A new cluster waits for its founder's store, so that store must work, and is a voter's. */
static struct voters choose_first_voters(struct roster *roster)
{
    if (member_is_late(roster->members.at[0]))
        return (struct voters){0};
    roster->members.at[0]->health->can_launch = true;
    return voters_choose(roster, &(struct voters){0}, "");
}

/* A change that an earlier job left half done is finished before another begins. */
static bool choose_voters(struct planning *planning, struct safety *safety)
{
    const Piece__Settlement *last = safety->is_take_over ? NULL : safety->last;
    struct voters next = last ? voters_of_settlement(last) : (struct voters){0}, old = next;
    if (last && last->n_old_voters > 0)
        old = voters_of(last->old_voters, last->n_old_voters);
    else if (!safety->last)
        next = choose_first_voters(planning->roster);
    else
        next = voters_choose(planning->roster, &old, planning->join->replace_voter);
    if (next.count == 0)
        return refuse_unfit(safety);
    if (voters_equal(&next, &old))
        old.count = 0;

    Piece__Plan *plan = &planning->plan;
    Piece__Settlement *settlement = plan->settlement;
    settlement->n_voters = next.count;
    settlement->n_old_voters = old.count;
    plan->n_voters = list_voters(safety, &next, &settlement->voters, &plan->voters);
    plan->n_old_voters = list_voters(safety, &old, &settlement->old_voters, &plan->old_voters);
    return true;
}

/* The keepers are the voters. While there is only one, the next hosts keep the state too, so that
 * they can take over. */
static void choose_keepers(struct planning *planning, const struct safety *safety)
{
    Piece__Plan *plan = &planning->plan;
    Piece__Member **members = planning->roster->members.at;
    for (size_t i = 0; i < plan->n_voters; i++)
        members[plan->voters[i]]->voter = true;
    size_t others = MAX_KEEPERS - plan->settlement->n_voters;
    for (uint32_t rank = 0; rank < planning->join->size; rank++) {
        Piece__Member *member = members[rank];
        if (!member->durable || safety_is_barred(safety, rank) || (!member->voter && others == 0))
            continue;
        others -= !member->voter;
        member->keeper = true;
        plan->keepers[plan->n_keepers++] = rank;
    }
}

bool plan_roles(struct planning *planning, struct safety *safety)
{
    list_bars(planning, safety);
    if (!choose_voters(planning, safety))
        return false;
    choose_keepers(planning, safety);
    return true;
}

/* ---- Settings, the clock and the replicas ---- */

/* The first host's settings hold, wherever the root is. While that host is away, the state's do, so
 * that a failover cannot change the history or expire series. */
static Piece__Settings *choose_settings(const struct planning *planning,
                                        const struct safety *safety)
{
    const Piece__Join *join = planning->join;
    if (join->n_expected_hosts == 0)
        return planning->settings;
    for (size_t i = 0; i < planning->report_count; i++) {
        const Piece__Report *report = planning->reports[i];
        if (report->live && strcmp(report->node, join->expected_hosts[0]) == 0)
            return report->live->settings;
    }
    return safety->roster->settings ? safety->roster->settings : planning->settings;
}

/* The nodes have gone on dating samples by the cluster's clock, so the job starts at the latest
 * reading. A wall clock is trusted only if no node has one. */
static void set_clock(struct planning *planning, const Piece__Report *source)
{
    Piece__Plan *plan = &planning->plan;
    int64_t latest_us = 0, longest_us = 0;
    for (size_t i = 0; i < planning->report_count; i++) {
        const Piece__Live *live = planning->reports[i]->live;
        latest_us = int64_max(latest_us, live ? live->clock_us : 0);
        longest_us = int64_max(longest_us, live ? live->taking_for_us : 0);
    }
    const Piece__Live *state = source ? source->live : NULL;
    if (latest_us > 0)
        plan->clock_us = int64_max(latest_us, state ? (state->state_clock_ms + 1) * 1000 : 0);
    else if (state)
        plan->clock_us = 1000 * clock_after_pause_ms(state->state_clock_ms, state->state_unix_ms,
                                                     planning->now) +
                         planning->now.unix_us % 1000;
    plan->began_ms = (plan->clock_us - longest_us) / 1000;
}

/* A node whose journal was trimmed for an abandoned state has lost what that state had. */
static void list_covered(struct planning *planning, const struct safety *safety)
{
    planning->covered_for_us = ARENA_ARRAY(&planning->arena, int64_t, planning->join->size);
    for (size_t i = 0; i < planning->report_count; i++) {
        const Piece__Report *report = planning->reports[i];
        if (!report->live)
            continue;
        int64_t covered_us = report->live->taking_for_us;
        if (report->trimmed > roster_watermark(&safety->watermarks, report->store))
            covered_us = int64_min(covered_us,
                                   planning->plan.clock_us - 1000 * report->live->state_clock_ms);
        planning->covered_for_us[report->rank] = covered_us;
    }
}

static bool has_same_history(const Piece__Settings *a, const Piece__Settings *b)
{
    for (size_t i = 0; i < size_min(a->n_history_counts, b->n_history_counts); i++)
        if (a->history_counts[i] != b->history_counts[i] ||
            a->history_widths_ms[i] != b->history_widths_ms[i])
            return false;
    return a->n_history_counts == b->n_history_counts && a->archive_ms == b->archive_ms;
}

void plan_list_keeping(struct planning *planning, const struct safety *safety)
{
    Piece__Plan *plan = &planning->plan;
    const Piece__Roster *state = safety->roster;
    if (!state->settings || !has_same_history(state->settings, plan->settings))
        return;
    plan->keeping = ARENA_ARRAY(&planning->arena, uint32_t, planning->report_count);
    for (size_t i = 0; i < planning->report_count; i++) {
        const Piece__Report *report = planning->reports[i];
        if (!report->live || (report->live->is_trimmed && report != safety->source &&
                              plan_has_holder(plan, report->rank)))
            continue;
        if (report->live->is_replica_whole && report->live->job == state->job &&
            report->stored_epoch == safety->source->stored_epoch)
            plan->keeping[plan->n_keeping++] = report->rank;
    }
}

void plan_carry_on(struct planning *planning, const struct safety *safety)
{
    planning->plan.settings = choose_settings(planning, safety);
    set_clock(planning, safety->source);
    list_covered(planning, safety);
}

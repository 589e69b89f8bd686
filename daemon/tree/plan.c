#include "daemon/tree/plan.h"

#include "daemon/tree/attendance.h"
#include "daemon/tree/incarnations.h"
#include "daemon/tree/plan_lasting.h"
#include "daemon/tree/plan_messages.h"

/* The roster keeps this many notices, and takes at most half as many from one start. */
#define MAX_NOTICES 8

static int by_rank(const void *a, const void *b)
{
    Piece__Report *const *first = a, *const *second = b;
    if ((*first)->rank != (*second)->rank)
        return (*first)->rank < (*second)->rank ? -1 : 1;
    return (*first)->place < (*second)->place ? -1 : (*first)->place > (*second)->place;
}

static bool is_lasting(const struct planning *planning)
{
    return planning->reports[0]->live != NULL;
}

/* ---- The roster ---- */

/* Returns the member with this name, after adding it as absent if there is none. */
static Piece__Member *expect(struct roster *roster, const char *name)
{
    ptrdiff_t place = roster_find(roster, text_of(name));
    return place < 0 ? roster_add(roster, name) : roster->members.at[place];
}

static void add_present(struct roster *roster, const Piece__Report *report)
{
    Piece__Member *member = roster_add(roster, report->node);
    member->present = true;
    member->durable = report_is_durable(report);
    member->store = report->store;
    if (report->live) {
        message_free(member->health);
        member->health = message_copy(report->live->health);
    }
}

/* A null store ends with its process, so its watermark goes once the node has another store. */
static void inherit(struct roster *roster, const Piece__Member *old)
{
    Piece__Member *member = expect(roster, old->name);
    incarnations_inherit(member, old);
    attendance_inherit(member, old);
    if (!member->present) {
        member->store = old->store;
        member->durable = old->durable;
    } else if (!old->durable && old->store != member->store) {
        roster_drop_watermark(roster, old->store);
    }
}

/* The new roster has this job's nodes by rank, then the absent members of the `old` one, then the
 * hosts of the hostfile that neither has. */
static void make_roster(struct planning *planning, const Piece__Roster *old)
{
    for (size_t i = 0; i < planning->report_count; i++)
        if (planning->reports[i]->place == 0)
            add_present(planning->roster, planning->reports[i]);
    roster_copy_watermarks(planning->roster, old);
    incarnations_keep(planning->roster, old->former);
    for (size_t i = 0; i < old->n_members; i++)
        inherit(planning->roster, old->members[i]);
    for (size_t i = 0; i < planning->join->n_expected_hosts; i++)
        expect(planning->roster, planning->join->expected_hosts[i]);
}

static void add_notice(struct planning *planning, Piece__Roster *rest, char *text)
{
    Piece__Notice *notice = arena_message(&planning->arena, &piece__notice__descriptor);
    notice->unix_ms = planning->plan.unix_ms;
    notice->text = text;
    rest->notices[rest->n_notices++] = notice;
}

static void finish_roster(struct planning *planning, const struct safety *safety)
{
    const Piece__Roster *old = safety->roster;
    Piece__Roster rest = PIECE__ROSTER__INIT;
    rest.job = planning->job_id;
    rest.take_overs = old->take_overs;
    rest.is_provisional = safety->take_overs > old->take_overs;
    if (rest.is_provisional && safety->source)
        rest.source_epoch = old->is_provisional ? old->source_epoch : safety->source->stored_epoch;
    rest.settings = planning->plan.settings;
    rest.n_voters = planning->plan.settlement->n_voters;
    rest.voters = planning->plan.settlement->voters;

    size_t added = size_min(planning->notices.count, MAX_NOTICES / 2);
    rest.notices = ARENA_ARRAY(&planning->arena, Piece__Notice *, MAX_NOTICES);
    for (size_t i = old->n_notices - size_min(old->n_notices, MAX_NOTICES - added);
         i < old->n_notices; i++)
        rest.notices[rest.n_notices++] = old->notices[i];
    for (size_t i = 0; i < added; i++)
        add_notice(planning, &rest,
                   i + 1 == added && added < planning->notices.count
                       ? plan_explain_more(&planning->arena, planning->notices.count - i,
                                           planning->reports[0]->node)
                       : planning->notices.at[i]);
    planning->roster->rest = message_copy(&rest);
}

/* ---- The plan ---- */

/* A keeper of a plain job is the first rank with a state folder on its host, so that the loss of a
 * host costs only one copy. */
static void choose_keepers(struct planning *planning)
{
    Piece__Plan *plan = &planning->plan;
    const char *hosts[MAX_KEEPERS];
    plan->n_keepers = 0;
    for (size_t i = 0; i < planning->report_count; i++) {
        const Piece__Report *report = planning->reports[i];
        if (report->place > 0)
            continue;
        Piece__Member *member = planning->roster->members.at[report->rank];
        member->keeper = member->durable && plan->n_keepers < MAX_KEEPERS;
        for (size_t k = 0; k < plan->n_keepers; k++)
            member->keeper = member->keeper && strcmp(hosts[k], report->host) != 0;
        if (member->keeper) {
            hosts[plan->n_keepers] = report->host;
            plan->keepers[plan->n_keepers++] = report->rank;
        }
    }
}

/* Lists the delta above which each journal is replayed, and notes who took its deltas. A journal
 * that is trimmed beyond its watermark is a loss that has been accepted, so the watermark moves
 * over the gap. */
static void list_watermarks(struct planning *planning, const struct safety *safety)
{
    Piece__Watermarks *marks = arena_message(&planning->arena, &piece__watermarks__descriptor);
    marks->stores = ARENA_ARRAY(&planning->arena, uint64_t, planning->report_count);
    marks->deltas = ARENA_ARRAY(&planning->arena, uint64_t, planning->report_count);
    planning->plan.watermarks = marks;
    for (size_t i = 0; i < planning->report_count; i++) {
        const Piece__Report *report = planning->reports[i];
        if (!(report_is_durable(report) || report->live) || safety_is_barred(safety, report->rank))
            continue;
        if (report->trimmed > roster_watermark(planning->roster, report->store))
            roster_set_watermark(planning->roster, report->store, report->trimmed);
        marks->stores[marks->n_stores++] = report->store;
        marks->deltas[marks->n_deltas++] = roster_watermark(planning->roster, report->store);
        if (report_is_durable(report))
            incarnations_enter(planning->roster, report);
    }
}

static void begin_plan(struct planning *planning, const struct safety *safety)
{
    Piece__Plan *plan = &planning->plan;
    plan->source = safety->source ? safety->source->store : 0;
    plan->source_rank = safety->source ? safety->source->rank : 0;
    plan->settings = planning->settings;
    plan->clock_us = planning->now.unix_us;
    plan->unix_ms = plan->began_ms = planning->now.unix_us / 1000;
    plan->keepers = ARENA_ARRAY(&planning->arena, uint32_t, MAX_KEEPERS);

    plan->settlement = arena_message(&planning->arena, &piece__settlement__descriptor);
    plan->settlement->cluster = safety->last ? safety->last->cluster : planning->job_id;
    plan->settlement->restored_unix_ms = safety->last ? safety->last->restored_unix_ms : 0;
    plan->settlement->generation = safety->generation;
    plan->settlement->take_overs = safety->take_overs;
    plan->settlement->root_store = planning->reports[0]->store;
    plan->settlement->root_node = planning->reports[0]->node;
}

/* A cluster with no disks has no archive. One whose keepers are only away must not discard it. */
static void choose_archive(struct planning *planning, const struct safety *safety)
{
    Piece__Plan *plan = &planning->plan;
    const Piece__Settings *before = safety->roster->settings;
    plan->settings = arena_copy(&planning->arena, plan->settings, sizeof *plan->settings);
    if (plan->n_keepers == 0 && !(before && before->archive_ms > 0))
        plan->settings->archive_ms = 0;
    for (uint32_t rank = 0; rank < planning->join->size; rank++)
        planning->roster->members.at[rank]->holds_history = plan_has_holder(plan, rank);
}

static bool follow_verdict(struct planning *planning, struct safety *safety)
{
    begin_plan(planning, safety);
    make_roster(planning, safety->roster);
    if (!is_lasting(planning))
        choose_keepers(planning);
    else if (plan_roles(planning, safety))
        plan_carry_on(planning, safety);
    else
        return false;
    choose_archive(planning, safety);
    if (is_lasting(planning))
        plan_list_keeping(planning, safety);
    list_watermarks(planning, safety);
    for (size_t i = 0; i < safety->losses.count; i++)
        vec_push(&planning->notices, plan_explain_loss(safety, &safety->losses.at[i]));
    finish_roster(planning, safety);
    return true;
}

bool plan_make(struct planning *planning, struct error *error)
{
    qsort(planning->reports, planning->report_count, sizeof(Piece__Report *), by_rank);
    piece__plan__init(&planning->plan);
    struct safety safety = {planning->join, planning->reports, planning->report_count,
                            planning->now.unix_us / 1000, .arena = &planning->arena};
    bool is_made = ((is_lasting(planning) ? majority_check(&safety) : safety_check(&safety)) &&
                    follow_verdict(planning, &safety)) ||
                   plan_explain_refusal(&safety, error);
    vec_free(&safety.losses);
    vec_free(&safety.bars);
    roster_free(&safety.watermarks);
    return is_made;
}

#include "daemon/tree/plan.h"

#include "daemon/tree/incarnations.h"
#include "daemon/tree/plan_messages.h"
#include "daemon/tree/safety.h"

static int by_rank(const void *a, const void *b)
{
    Piece__Report *const *first = a, *const *second = b;
    if ((*first)->rank != (*second)->rank)
        return (*first)->rank < (*second)->rank ? -1 : 1;
    return (*first)->place < (*second)->place ? -1 : (*first)->place > (*second)->place;
}

/* Adds this job's nodes to the roster in the order of rank, and chooses the keepers. A keeper is
 * the first rank with a state folder on its host, so that the loss of a host costs only one copy.
 */
static void add_present(struct planning *planning)
{
    Piece__Plan *plan = &planning->plan;
    const char *hosts[MAX_KEEPERS];
    plan->keepers = ARENA_ARRAY(&planning->arena, uint32_t, MAX_KEEPERS);
    plan->n_keepers = 0;
    for (size_t i = 0; i < planning->report_count; i++) {
        const Piece__Report *report = planning->reports[i];
        if (report->place > 0)
            continue;
        Piece__Member *member = roster_add(planning->roster, report->node);
        member->present = true;
        member->durable = report_is_durable(report);
        member->keeper = member->durable && plan->n_keepers < MAX_KEEPERS;
        for (size_t k = 0; k < plan->n_keepers; k++)
            member->keeper = member->keeper && strcmp(hosts[k], report->host) != 0;
        if (member->keeper) {
            hosts[plan->n_keepers] = report->host;
            plan->keepers[plan->n_keepers++] = report->rank;
        }
    }
}

/* Returns the member with this name, after adding it as absent if there is none. */
static Piece__Member *expect(struct roster *roster, const char *name)
{
    ptrdiff_t place = roster_find(roster, text_of(name));
    return place < 0 ? roster_add(roster, name) : roster->members.at[place];
}

/* The new roster has this job's nodes, then the absent members of the `old` one, then the hosts of
 * the hostfile that neither has. */
static void make_roster(struct planning *planning, const Piece__Roster *old)
{
    add_present(planning);
    for (size_t i = 0; i < old->n_members; i++)
        incarnations_inherit(expect(planning->roster, old->members[i]->name), old->members[i]);
    roster_copy_watermarks(planning->roster, old);
    for (const char *const *host = planning->setup->expected_hosts; host && *host; host++)
        expect(planning->roster, *host);
}

/* Lists the delta above which each journal is replayed. A journal that is trimmed beyond its
 * watermark is a loss that the operator has accepted, so the watermark moves over the gap. */
static void list_watermarks(struct planning *planning)
{
    Piece__Watermarks *marks = arena_message(&planning->arena, &piece__watermarks__descriptor);
    marks->stores = ARENA_ARRAY(&planning->arena, uint64_t, planning->report_count);
    marks->deltas = ARENA_ARRAY(&planning->arena, uint64_t, planning->report_count);
    planning->plan.watermarks = marks;
    for (size_t i = 0; i < planning->report_count; i++) {
        const Piece__Report *report = planning->reports[i];
        if (!report_is_durable(report))
            continue;
        if (report->trimmed > roster_watermark(planning->roster, report->store))
            roster_set_watermark(planning->roster, report->store, report->trimmed);
        marks->stores[marks->n_stores++] = report->store;
        marks->deltas[marks->n_deltas++] = roster_watermark(planning->roster, report->store);
    }
}

static void make_settlement(struct planning *planning, const struct safety *safety)
{
    Piece__Settlement *next = arena_message(&planning->arena, &piece__settlement__descriptor);
    planning->plan.settlement = next;
    next->cluster = safety->last ? safety->last->cluster : planning->setup->job_id;
    next->generation = safety->generation;
    next->root_store = planning->reports[0]->store;
    next->root_node = planning->reports[0]->node;
    next->incarnations = ARENA_ARRAY(&planning->arena, Piece__Incarnation *,
                                     planning->report_count * MAX_INCARNATIONS);
    for (size_t i = 0; i < planning->report_count; i++)
        if (report_is_durable(planning->reports[i]))
            incarnations_begin(planning, planning->reports[i]);
}

bool plan_make(struct planning *planning, struct error *error)
{
    qsort(planning->reports, planning->report_count, sizeof(Piece__Report *), by_rank);
    piece__plan__init(&planning->plan);
    struct safety safety = {planning->setup, planning->reports, planning->report_count,
                            .arena = &planning->arena};
    bool is_safe = safety_check(&safety) || plan_explain_refusal(&safety, error);
    if (is_safe) {
        for (size_t i = 0; i < safety.losses.count; i++)
            vec_push(&planning->losses, plan_explain_loss(&safety, &safety.losses.at[i]));
        planning->plan.source = safety.source ? safety.source->store : 0;
        planning->plan.settings = (Piece__Settings *)planning->setup->settings;
        make_roster(planning, safety.roster);
        list_watermarks(planning);
        make_settlement(planning, &safety);
    }
    vec_free(&safety.losses);
    roster_free(&safety.watermarks);
    return is_safe;
}

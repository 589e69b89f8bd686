#include "daemon/tree/plan.h"

#include <inttypes.h>

#include "daemon/tree/incarnations.h"

#define MAX_GENERATION ((UINT64_C(1) << (53 - EPOCH_SEQUENCE_BITS)) - 1)

static bool is_durable(const Piece__Report *report)
{
    return report->path[0] != '\0';
}

static int by_rank(const void *a, const void *b)
{
    Piece__Report *const *first = a, *const *second = b;
    if ((*first)->rank != (*second)->rank)
        return (*first)->rank < (*second)->rank ? -1 : 1;
    return (*first)->place < (*second)->place ? -1 : (*first)->place > (*second)->place;
}

static const Piece__Report *find_store(const struct planning *planning, uint64_t store)
{
    for (size_t i = 0; i < planning->report_count; i++)
        if (planning->reports[i]->store == store)
            return planning->reports[i];
    return NULL;
}

static bool check_stores(const struct planning *planning, struct error *error)
{
    const Piece__Report *root = planning->reports[0], *joined = NULL;
    for (size_t i = 0; i < planning->report_count; i++) {
        const Piece__Report *report = planning->reports[i];
        if (!is_durable(report))
            continue;
        if (!is_durable(root))
            return error_set(error, REASON(FAILED),
                             "%s has a state folder, so the root (%s) needs --state-dir too",
                             report->node, root->node);
        const Piece__Report *twin = find_store(planning, report->store);
        if (twin != report)
            return error_set(error, REASON(FAILED),
                             "%s on %s and %s on %s are copies of one store; move the copy aside",
                             twin->path, twin->host, report->path, report->host);
        if (!report->settlement)
            continue;
        if (joined && joined->settlement->cluster != report->settlement->cluster)
            return error_set(error, REASON(FAILED),
                             "%s refuses to join: its store %s is another cluster's than %s on %s. "
                             "Move aside the one that does not belong, or start without its host",
                             report->node, report->path, joined->path, joined->host);
        joined = joined ? joined : report;
    }
    return true;
}

/* The newest that any store present has recorded, or NULL in a new cluster. */
static const Piece__Settlement *last_settlement(const struct planning *planning)
{
    const Piece__Settlement *last = NULL;
    for (size_t i = 0; i < planning->report_count; i++) {
        const Piece__Settlement *settlement = planning->reports[i]->settlement;
        if (settlement && (!last || settlement->generation > last->generation))
            last = settlement;
    }
    return last;
}

/* A store that missed a take-over can hold a higher epoch from starts that never got to rounds, so
 * having settled later comes first. */
static bool has_newer_state(const Piece__Report *a, const Piece__Report *b)
{
    uint64_t a_settled = a->settlement ? a->settlement->generation + 1 : 0;
    uint64_t b_settled = b->settlement ? b->settlement->generation + 1 : 0;
    return a_settled != b_settled ? a_settled > b_settled : a->stored_epoch > b->stored_epoch;
}

static const Piece__Roster *roster_of(struct planning *planning, const Piece__Report *keeper)
{
    return arena_unpack(&planning->arena, &piece__roster__descriptor, keeper->roster.data,
                        keeper->roster.len);
}

/* A store that has not settled in `last` may be one of its keepers, cut short. Or its checkpoint is
 * from a start on other hosts, which never settled and so took the same generations. */
static bool descends_from(struct planning *planning, const Piece__Report *keeper,
                          const Piece__Settlement *last)
{
    if (keeper->stored_epoch >> EPOCH_SEQUENCE_BITS < last->generation)
        return false;
    return keeper->store == last->root_store ||
           (keeper->settlement && keeper->settlement->generation == last->generation) ||
           strcmp(roster_of(planning, keeper)->members[0]->name, last->root_node) == 0;
}

/* Of any age, if `last` is NULL. */
static const Piece__Report *newest_keeper(struct planning *planning, const Piece__Settlement *last)
{
    const Piece__Report *newest = NULL;
    for (size_t i = 0; i < planning->report_count; i++) {
        const Piece__Report *report = planning->reports[i];
        if (report->roster.len && (!last || descends_from(planning, report, last)) &&
            (!newest || has_newer_state(report, newest)))
            newest = report;
    }
    return newest;
}

static void note_loss(struct planning *planning, const struct error *loss)
{
    vec_push(&planning->losses, arena_copy_string(&planning->arena, loss->text));
}

/* Journals are trimmed only up to what every keeper has, so any keeper of the last settlement will
 * do. But the root may have logged more, and may be running elsewhere: the operator must decide. */
static bool choose_source(struct planning *planning, const Piece__Settlement *last,
                          const Piece__Report **source, struct error *error)
{
    *source = last ? newest_keeper(planning, last) : NULL;
    if (!last ||
        (*source && (planning->setup->take_over || find_store(planning, last->root_store))))
        return true;
    if (*source)
        return error_set(error, REASON(FAILED),
                         "the store of the last root, %s, is not in this job. Bring it back, or "
                         "start once with --take-over to go on from the keeper %s",
                         last->root_node, (*source)->node);
    if (!planning->setup->accept_loss)
        return error_set(error, REASON(FAILED),
                         "no keeper's store is in this job, not even that of the last root, %s. "
                         "Bring one back, or start once with --take-over --accept-loss to go on "
                         "from the surviving journals",
                         last->root_node);
    *source = newest_keeper(planning, NULL);
    error_format(error, REASON(FAILED), "lost: the state that %s and the other keepers held%s",
                 last->root_node, *source ? ", beyond an older copy" : "");
    note_loss(planning, error);
    return true;
}

static void copy_watermarks(struct roster *roster, const Piece__Roster *from)
{
    for (size_t i = 0; from->watermarks && i < from->watermarks->n_stores; i++)
        roster_set_watermark(roster, from->watermarks->stores[i], from->watermarks->deltas[i]);
}

/* The deltas that the journals present have trimmed, and that this keeper's state lacks. */
static uint64_t deltas_missing(struct planning *planning, const Piece__Report *keeper)
{
    struct roster roster = {0};
    copy_watermarks(&roster, roster_of(planning, keeper));
    uint64_t missing = 0;
    for (size_t i = 0; i < planning->report_count; i++) {
        const Piece__Report *report = planning->reports[i];
        uint64_t watermark = roster_watermark(&roster, report->store);
        missing += report->trimmed > watermark ? report->trimmed - watermark : 0;
    }
    roster_free(&roster);
    return missing;
}

/* A root that was taken over can go on starting alone, and so seem newest. When the two parts meet,
 * one state must go: keep the one that leaves the journals least short. */
static bool choose_part(struct planning *planning, const Piece__Report **source,
                        struct error *error)
{
    const Piece__Report *newest = *source;
    uint64_t least = newest ? deltas_missing(planning, newest) : 0;
    for (size_t i = 0; i < planning->report_count && least > 0; i++) {
        const Piece__Report *rival = planning->reports[i];
        uint64_t missing = rival->roster.len ? deltas_missing(planning, rival) : UINT64_MAX;
        if (missing < least ||
            (missing == least && *source != newest && has_newer_state(rival, *source))) {
            least = missing;
            *source = rival;
        }
    }
    if (*source == newest)
        return true;
    if (!planning->setup->accept_loss)
        return error_set(error, REASON(FAILED),
                         "the cluster has run in two parts, kept by %s and by %s. Start once with "
                         "--take-over --accept-loss to go on from %s, whose state lacks least",
                         newest->node, (*source)->node, (*source)->node);
    error_format(error, REASON(FAILED), "lost: what only the state on %s held; going on from %s",
                 newest->node, (*source)->node);
    note_loss(planning, error);
    return true;
}

static bool check_journal(struct planning *planning, const Piece__Report *report,
                          struct error *error)
{
    uint64_t watermark = roster_watermark(planning->roster, report->store);
    if (report->last < watermark)
        return error_set(error, REASON(FAILED),
                         "%s refuses to join: its store %s is an old copy, which ends at delta "
                         "%" PRIu64 " where the cluster has %" PRIu64
                         ". Move that folder aside and "
                         "start again. That loses only what it took since it was restored",
                         report->node, report->path, report->last, watermark);
    if (incarnations_diverge(planning->roster, report))
        return error_set(error, REASON(FAILED),
                         "%s refuses to join: its store %s and the state present have run apart, "
                         "one of them from an old copy. Move that folder aside and start again. "
                         "That loses what it took while they were apart",
                         report->node, report->path);
    if (report->trimmed <= watermark)
        return true;
    if (!planning->setup->accept_loss)
        return error_set(error, REASON(FAILED),
                         "%s refuses to join: the journal in %s starts after delta %" PRIu64
                         ", but the keepers present have it only up to %" PRIu64 ". Bring back a "
                         "keeper with newer state, or start once with --take-over --accept-loss",
                         report->node, report->path, report->trimmed, watermark);
    error_format(error, REASON(FAILED),
                 "lost: the samples that %s took in its deltas %" PRIu64 " to %" PRIu64,
                 report->node, watermark + 1, report->trimmed);
    note_loss(planning, error);
    roster_set_watermark(planning->roster, report->store, report->trimmed);
    return true;
}

/* The first rank with a state folder on each of the first hosts. */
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
        member->durable = is_durable(report);
        member->keeper = member->durable && plan->n_keepers < MAX_KEEPERS;
        for (size_t k = 0; k < plan->n_keepers; k++)
            member->keeper = member->keeper && strcmp(hosts[k], report->host) != 0;
        if (member->keeper) {
            hosts[plan->n_keepers] = report->host;
            plan->keepers[plan->n_keepers++] = report->rank;
        }
    }
}

static Piece__Member *expect(struct roster *roster, const char *name)
{
    ptrdiff_t place = roster_find(roster, text_of(name));
    return place < 0 ? roster_add(roster, name) : roster->members.at[place];
}

static void make_roster(struct planning *planning, const Piece__Report *source)
{
    add_present(planning);
    if (source) {
        const Piece__Roster *old = roster_of(planning, source);
        for (size_t i = 0; i < old->n_members; i++)
            incarnations_inherit(expect(planning->roster, old->members[i]->name), old->members[i]);
        copy_watermarks(planning->roster, old);
    }
    for (const char *const *host = planning->setup->expected_hosts; host && *host; host++)
        expect(planning->roster, *host);
}

static bool check_journals(struct planning *planning, struct error *error)
{
    Piece__Watermarks *marks = arena_message(&planning->arena, &piece__watermarks__descriptor);
    marks->stores = ARENA_ARRAY(&planning->arena, uint64_t, planning->report_count);
    marks->deltas = ARENA_ARRAY(&planning->arena, uint64_t, planning->report_count);
    planning->plan.watermarks = marks;
    for (size_t i = 0; i < planning->report_count; i++) {
        const Piece__Report *report = planning->reports[i];
        if (!is_durable(report))
            continue;
        if (!check_journal(planning, report, error))
            return false;
        marks->stores[marks->n_stores++] = report->store;
        marks->deltas[marks->n_deltas++] = roster_watermark(planning->roster, report->store);
    }
    return true;
}

static bool settle(struct planning *planning, const Piece__Settlement *last, struct error *error)
{
    Piece__Settlement *next = arena_message(&planning->arena, &piece__settlement__descriptor);
    planning->plan.settlement = next;
    next->cluster = last ? last->cluster : planning->setup->job_id;
    next->root_store = planning->reports[0]->store;
    next->root_node = planning->reports[0]->node;
    next->incarnations = ARENA_ARRAY(&planning->arena, Piece__Incarnation *,
                                     planning->report_count * MAX_INCARNATIONS);
    for (size_t i = 0; i < planning->report_count; i++)
        if (is_durable(planning->reports[i]))
            incarnations_begin(planning, planning->reports[i]);
    for (size_t i = 0; i < planning->report_count; i++)
        if (planning->reports[i]->next_generation > next->generation)
            next->generation = planning->reports[i]->next_generation;
    return next->generation <= MAX_GENERATION ||
           error_set(error, REASON(FAILED),
                     "this cluster has used all its %" PRIu64 " starts; use a new --state-dir",
                     MAX_GENERATION + 1);
}

bool plan_make(struct planning *planning, struct error *error)
{
    qsort(planning->reports, planning->report_count, sizeof(Piece__Report *), by_rank);
    piece__plan__init(&planning->plan);
    const Piece__Settlement *last = last_settlement(planning);
    const Piece__Report *source;
    if (!check_stores(planning, error) || !choose_source(planning, last, &source, error) ||
        !choose_part(planning, &source, error))
        return false;
    make_roster(planning, source);
    planning->plan.source = source ? source->store : 0;
    planning->plan.settings = (Piece__Settings *)planning->setup->settings;
    return check_journals(planning, error) && settle(planning, last, error);
}

#include "daemon/tree/incarnations.h"

/* Returns the incarnation in which the store took this delta, or NULL if it is not on record. */
static const Piece__Incarnation *incarnation_of(Piece__Incarnation *const *incarnations,
                                                size_t count, uint64_t store, uint64_t delta)
{
    while (count-- > 0)
        if (incarnations[count]->store == store && incarnations[count]->after < delta)
            return incarnations[count];
    return NULL;
}

/* Returns the member that the store belongs to. That is NULL for an adopted store whose node the
 * roster does not have, as after `welford forget`. */
static Piece__Member *member_of(const struct roster *roster, const Piece__Report *report)
{
    ptrdiff_t place =
        report->place == 0 ? (ptrdiff_t)report->rank : roster_find(roster, text_of(report->node));
    return place < 0 ? NULL : roster->members.at[place];
}

static void add_incarnation(Piece__Member *member, const Piece__Incarnation *incarnation)
{
    member->incarnations = must_realloc(member->incarnations, (member->n_incarnations + 1) *
                                                                  sizeof(Piece__Incarnation *));
    Piece__Incarnation *copy = member->incarnations[member->n_incarnations++] =
        must_alloc(sizeof *copy);
    piece__incarnation__init(copy);
    copy->store = incarnation->store;
    copy->after = incarnation->after;
    copy->job = incarnation->job;
}

static void drop_incarnations(Piece__Member *member, uint64_t store)
{
    size_t remaining = 0;
    for (size_t i = 0; i < member->n_incarnations; i++) {
        if (member->incarnations[i]->store == store)
            message_free(member->incarnations[i]);
        else
            member->incarnations[remaining++] = member->incarnations[i];
    }
    member->n_incarnations = remaining;
}

void incarnations_inherit(Piece__Member *member, const Piece__Member *old)
{
    for (size_t i = 0; i < old->n_incarnations; i++)
        add_incarnation(member, old->incarnations[i]);
}

bool incarnations_diverge(const Piece__Roster *roster, const Piece__Report *report,
                          uint64_t watermark)
{
    const Piece__Member *member = NULL;
    for (size_t i = 0; !member && i < roster->n_members; i++)
        if (strcmp(roster->members[i]->name, report->node) == 0)
            member = roster->members[i];
    const Piece__Settlement *own = report->settlement;
    if (!member || !own)
        return false;
    const Piece__Incarnation *counted =
        incarnation_of(member->incarnations, member->n_incarnations, report->store, watermark);
    const Piece__Incarnation *taken =
        incarnation_of(own->incarnations, own->n_incarnations, report->store, watermark);
    return counted && taken && counted->job != taken->job;
}

/* Puts this job's incarnation at the end of `incarnations`, and before it the store's earlier ones
 * in which it took a delta. Returns the index of the oldest. */
static size_t recall(struct planning *planning, const Piece__Report *report,
                     Piece__Incarnation *incarnations[MAX_INCARNATIONS])
{
    size_t first = MAX_INCARNATIONS - 1;
    incarnations[first] = arena_message(&planning->arena, &piece__incarnation__descriptor);
    incarnations[first]->store = report->store;
    incarnations[first]->after = report->last;
    incarnations[first]->job = planning->setup->job_id;
    for (size_t i = report->settlement ? report->settlement->n_incarnations : 0; i > 0 && first > 0;
         i--) {
        Piece__Incarnation *incarnation = report->settlement->incarnations[i - 1];
        if (incarnation->store == report->store && incarnation->after < incarnations[first]->after)
            incarnations[--first] = incarnation;
    }
    return first;
}

void incarnations_begin(struct planning *planning, const Piece__Report *report)
{
    Piece__Settlement *next = planning->plan.settlement;
    Piece__Member *member = member_of(planning->roster, report);
    uint64_t watermark = roster_watermark(planning->roster, report->store);
    if (member)
        drop_incarnations(member, report->store);
    Piece__Incarnation *incarnations[MAX_INCARNATIONS];
    for (size_t i = recall(planning, report, incarnations); i < MAX_INCARNATIONS; i++) {
        next->incarnations[next->n_incarnations++] = incarnations[i];
        if (member && (i + 1 == MAX_INCARNATIONS || incarnations[i + 1]->after >= watermark))
            add_incarnation(member, incarnations[i]);
    }
}

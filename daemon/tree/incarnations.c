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

static Piece__Member *former_of(struct roster *roster)
{
    if (!roster->former)
        roster->former = message_copy(&(Piece__Member)PIECE__MEMBER__INIT);
    return roster->former;
}

/* Returns the entry that has the store's incarnations. An adopted store may be of no member. */
static Piece__Member *member_of(struct roster *roster, const Piece__Report *report)
{
    ptrdiff_t place =
        report->place == 0 ? (ptrdiff_t)report->rank : roster_find(roster, text_of(report->node));
    return place < 0 ? former_of(roster) : roster->members.at[place];
}

static void append(Piece__Incarnation ***list, size_t *count, const Piece__Incarnation *incarnation)
{
    *list = must_realloc(*list, (*count + 1) * sizeof(Piece__Incarnation *));
    (*list)[(*count)++] = message_copy(incarnation);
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
        append(&member->incarnations, &member->n_incarnations, old->incarnations[i]);
}

void incarnations_keep(struct roster *roster, const Piece__Member *former)
{
    if (former && former->n_incarnations > 0)
        incarnations_inherit(former_of(roster), former);
}

bool incarnations_diverge(const Piece__Roster *roster, const Piece__Report *report,
                          uint64_t watermark)
{
    const Piece__Incarnation *counted = NULL;
    for (size_t i = 0; !counted && i <= roster->n_members; i++) {
        const Piece__Member *member = i < roster->n_members ? roster->members[i] : roster->former;
        if (member)
            counted = incarnation_of(member->incarnations, member->n_incarnations, report->store,
                                     watermark);
    }
    const Piece__Incarnation *taken =
        incarnation_of(report->incarnations, report->n_incarnations, report->store, watermark);
    return counted && taken && counted->process != taken->process;
}

void incarnations_begin(Piece__Report *report, uint64_t process)
{
    Piece__Incarnation own = PIECE__INCARNATION__INIT;
    own.store = report->store;
    own.after = report->last;
    own.process = process;
    const Piece__Incarnation *kept[MAX_INCARNATIONS] = {&own}; /* the newest first */
    size_t count = 1;
    for (size_t i = report->settlement ? report->settlement->n_incarnations : 0;
         i > 0 && count < MAX_INCARNATIONS; i--) {
        const Piece__Incarnation *earlier = report->settlement->incarnations[i - 1];
        if (earlier->store == report->store && earlier->after < kept[count - 1]->after)
            kept[count++] = earlier;
    }
    while (count > 0)
        append(&report->incarnations, &report->n_incarnations, kept[--count]);
}

void incarnations_enter(struct roster *roster, const Piece__Report *report)
{
    if (roster->former)
        drop_incarnations(roster->former, report->store);
    Piece__Member *member = member_of(roster, report);
    uint64_t watermark = roster_watermark(roster, report->store);
    drop_incarnations(member, report->store);
    for (size_t i = 0; i < report->n_incarnations; i++)
        if (i + 1 == report->n_incarnations || report->incarnations[i + 1]->after >= watermark)
            append(&member->incarnations, &member->n_incarnations, report->incarnations[i]);
}

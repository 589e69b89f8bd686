#include "daemon/tree/incarnations.h"

/* NULL if it is not on record. */
static const Piece__Run *run_of(Piece__Run *const *runs, size_t count, uint64_t store,
                                uint64_t delta)
{
    while (count-- > 0)
        if (runs[count]->store == store && runs[count]->after < delta)
            return runs[count];
    return NULL;
}

/* NULL for a store that was left on a host by a node that is forgotten. */
static Piece__Member *member_of(const struct roster *roster, const Piece__Report *report)
{
    ptrdiff_t place =
        report->place == 0 ? (ptrdiff_t)report->rank : roster_find(roster, text_of(report->node));
    return place < 0 ? NULL : roster->members.at[place];
}

static void add_run(Piece__Member *member, const Piece__Run *run)
{
    member->runs = must_realloc(member->runs, (member->n_runs + 1) * sizeof(Piece__Run *));
    Piece__Run *copy = member->runs[member->n_runs++] = must_alloc(sizeof *copy);
    piece__run__init(copy);
    copy->store = run->store;
    copy->after = run->after;
    copy->job = run->job;
}

static void drop_runs(Piece__Member *member, uint64_t store)
{
    size_t kept = 0;
    for (size_t i = 0; i < member->n_runs; i++) {
        if (member->runs[i]->store == store)
            message_free(member->runs[i]);
        else
            member->runs[kept++] = member->runs[i];
    }
    member->n_runs = kept;
}

void runs_inherit(Piece__Member *member, const Piece__Member *old)
{
    for (size_t i = 0; i < old->n_runs; i++)
        add_run(member, old->runs[i]);
}

bool runs_diverge(const struct roster *roster, const Piece__Report *report)
{
    const Piece__Member *member = member_of(roster, report);
    const Piece__Settlement *own = report->settlement;
    if (!member || !own)
        return false;
    uint64_t watermark = roster_watermark(roster, report->store);
    const Piece__Run *counted = run_of(member->runs, member->n_runs, report->store, watermark);
    const Piece__Run *taken = run_of(own->runs, own->n_runs, report->store, watermark);
    return counted && taken && counted->job != taken->job;
}

/* Fills `runs` from its end, and returns the place of the oldest. */
static size_t recall(struct planning *planning, const Piece__Report *report,
                     Piece__Run *runs[MAX_RUNS])
{
    size_t first = MAX_RUNS - 1;
    runs[first] = arena_message(&planning->arena, &piece__run__descriptor);
    runs[first]->store = report->store;
    runs[first]->after = report->last;
    runs[first]->job = planning->setup->job_id;
    for (size_t i = report->settlement ? report->settlement->n_runs : 0; i > 0 && first > 0; i--) {
        Piece__Run *run = report->settlement->runs[i - 1];
        if (run->store == report->store && run->after < runs[first]->after)
            runs[--first] = run;
    }
    return first;
}

void runs_begin(struct planning *planning, const Piece__Report *report)
{
    Piece__Settlement *next = planning->plan.settlement;
    Piece__Member *member = member_of(planning->roster, report);
    uint64_t watermark = roster_watermark(planning->roster, report->store);
    if (member)
        drop_runs(member, report->store);
    Piece__Run *runs[MAX_RUNS];
    for (size_t i = recall(planning, report, runs); i < MAX_RUNS; i++) {
        next->runs[next->n_runs++] = runs[i];
        if (member && (i + 1 == MAX_RUNS || runs[i + 1]->after >= watermark))
            add_run(member, runs[i]);
    }
}

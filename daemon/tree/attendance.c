#include "daemon/tree/attendance.h"

/* Epochs carry the roster, so it must stay small. Beyond this, a node's oldest gaps are merged. */
#define MAX_GAPS 4

static void add_gap(Piece__Member *member, const Piece__Gap *gap)
{
    if (member->n_gaps == MAX_GAPS) {
        Piece__Gap *oldest = member->gaps[0];
        member->gaps[1]->from_ms = oldest->from_ms;
        member->gaps[1]->missing_ms += oldest->missing_ms;
        memmove(member->gaps, member->gaps + 1, --member->n_gaps * sizeof(Piece__Gap *));
        message_free(oldest);
    }
    member->gaps = must_realloc(member->gaps, MAX_GAPS * sizeof(Piece__Gap *));
    member->gaps[member->n_gaps++] = message_copy(gap);
}

void attendance_inherit(Piece__Member *member, const Piece__Member *old)
{
    member->is_new = old->is_new;
    member->expected_from_ms = old->expected_from_ms;
    member->missing_from_ms = old->missing_from_ms;
    for (size_t i = 0; i < old->n_gaps; i++)
        add_gap(member, old->gaps[i]);
}

void attendance_arrive(Piece__Member *member, int64_t from_ms, const struct snapshot *state)
{
    Piece__Gap gap = PIECE__GAP__INIT;
    gap.from_ms = member->missing_from_ms ? member->missing_from_ms : state->clock_ms;
    gap.to_ms = from_ms;
    gap.missing_ms = gap.to_ms - gap.from_ms;
    if (member->is_new)
        member->expected_from_ms = from_ms;
    else if (gap.missing_ms > 0)
        add_gap(member, &gap);
    member->missing_from_ms = member->is_new ? from_ms : int64_max(gap.from_ms, from_ms);
    member->is_new = false;
}

static int64_t last_gap_end_ms(const Piece__Member *member)
{
    return member->n_gaps ? member->gaps[member->n_gaps - 1]->to_ms : 0;
}

void attendance_report_pauses(Piece__Health *health, const char *name, const struct snapshot *state,
                              struct pauses pauses)
{
    Piece__Roster *roster = piece_unpack(state->roster);
    int64_t recorded_ms = 0;
    for (size_t i = 0; i < roster->n_members; i++)
        if (strcmp(roster->members[i]->name, name) == 0)
            recorded_ms = last_gap_end_ms(roster->members[i]);
    message_free(roster);
    if (health->paused_to_ms <= recorded_ms) {
        health->paused_from_ms = (pauses.from_us + state->clock_offset_us) / 1000;
        health->paused_ms = 0;
    }
    health->paused_to_ms = (pauses.to_us + state->clock_offset_us) / 1000;
    health->paused_ms += pauses.total_us / 1000;
}

/* A node repeats its latest pauses in each report of its health, so only the part after the last
 * gap is new. */
static void add_pauses(Piece__Member *member)
{
    const Piece__Health *health = member->health;
    Piece__Gap gap = PIECE__GAP__INIT;
    gap.from_ms = int64_max(health->paused_from_ms, last_gap_end_ms(member));
    gap.to_ms = health->paused_to_ms;
    gap.missing_ms = int64_min(health->paused_ms, gap.to_ms - gap.from_ms);
    if (gap.missing_ms > 0)
        add_gap(member, &gap);
}

void attendance_update(Piece__Member *member, int64_t clock_ms)
{
    if (member->is_new && member->expected_from_ms == 0)
        member->expected_from_ms = clock_ms;
    if (member->present && !member_is_late(member)) {
        member->missing_from_ms = 0;
        add_pauses(member);
    } else if (member->missing_from_ms == 0) {
        member->missing_from_ms = clock_ms;
    }
}

#include "daemon/query/coverage.h"

#include "daemon/series/topology.h"

bool coverage_is_stale(const struct snapshot *snapshot, int64_t now_us)
{
    int64_t age_us = now_us - snapshot->as_of_us;
    return snapshot->has_no_job || (age_us > 3000 * snapshot->interval_ms && age_us >= 1000000);
}

const Piece__Roster *coverage_read_roster(const struct snapshot *snapshot, struct arena *arena)
{
    return arena_unpack(arena, &piece__roster__descriptor, snapshot->roster->data,
                        snapshot->roster->size);
}

static double overlap_ms(struct time_span span, int64_t from_ms, int64_t to_ms)
{
    return (double)int64_max(int64_min(span.to_ms, to_ms) - int64_max(span.from_ms, from_ms), 0);
}

/* The time in the span whose samples the state lacks from this node. Where gaps were merged, their
 * time is taken to be spread evenly. */
static double missing_ms(const Piece__Member *member, struct time_span span)
{
    double missing =
        member->missing_from_ms ? overlap_ms(span, member->missing_from_ms, INT64_MAX) : 0;
    for (size_t i = 0; i < member->n_gaps; i++) {
        const Piece__Gap *gap = member->gaps[i];
        missing += overlap_ms(span, gap->from_ms, gap->to_ms) * (double)gap->missing_ms /
                   (double)(gap->to_ms - gap->from_ms);
    }
    return missing;
}

double coverage_taking_ms(const Piece__Member *member, struct time_span span)
{
    span.from_ms = int64_max(span.from_ms, member->expected_from_ms);
    return fmax(overlap_ms(span, INT64_MIN, INT64_MAX) - missing_ms(member, span), 0);
}

static double uncovered_share(const Piece__Roster *roster, struct time_span span)
{
    double expected = 0, missing = 0;
    for (size_t i = 0; i < roster->n_members; i++) {
        const Piece__Member *member = roster->members[i];
        struct time_span own = {int64_max(span.from_ms, member->expected_from_ms), span.to_ms};
        expected += overlap_ms(own, INT64_MIN, INT64_MAX);
        missing += missing_ms(member, own);
    }
    return expected > missing ? missing / expected : missing > 0;
}

size_t coverage_list_spans(int64_t origin_unix_ms, const struct spans *spans, struct arena *arena,
                           Welford__Span ***list)
{
    *list = ARENA_ARRAY(arena, Welford__Span *, spans->count);
    for (size_t i = 0; i < spans->count; i++) {
        Welford__Span *span = (*list)[i] = arena_message(arena, &welford__span__descriptor);
        span->from_unix_ms = spans->at[i].from_ms + origin_unix_ms;
        span->to_unix_ms = spans->at[i].to_ms + origin_unix_ms;
    }
    return spans->count;
}

Welford__Coverage *coverage_describe(const struct snapshot *snapshot, struct time_span span,
                                     int64_t now_us, struct arena *arena)
{
    Welford__Coverage *coverage = arena_message(arena, &welford__coverage__descriptor);
    coverage->epoch = snapshot->epoch;
    coverage->age_seconds = (double)(now_us - snapshot->as_of_us) / 1e6;
    coverage->stale = coverage_is_stale(snapshot, now_us);
    coverage->nodes_reporting = snapshot->nodes_reporting;
    coverage->nodes_expected = snapshot->nodes_expected;
    coverage->from_unix_ms = snapshot_unix_ms(snapshot, span.from_ms);
    coverage->to_unix_ms = snapshot_unix_ms(snapshot, span.to_ms);

    const Piece__Roster *roster = coverage_read_roster(snapshot, arena);
    coverage->uncovered = snapshot->nodes_reporting > 0 ? uncovered_share(roster, span) : 1;
    int64_t began_ms = snapshot->history.grid.began_ms;
    if (span.from_ms < began_ms && began_ms < span.to_ms) /* no node was expected before then */
        coverage->uncovered *=
            (double)(span.to_ms - began_ms) / (double)(span.to_ms - span.from_ms);
    coverage->absent = ARENA_ARRAY(arena, char *, roster->n_members);
    coverage->late = ARENA_ARRAY(arena, char *, roster->n_members);
    unsigned awaited = snapshot->awaited;
    for (size_t i = 0; i < roster->n_members; i++) {
        const Piece__Member *member = roster->members[i];
        if (!member->present)
            coverage->absent[coverage->n_absent++] = member->name;
        else if (member_is_late(member) || i + 1 == awaited)
            coverage->late[coverage->n_late++] = member->name;
    }
    return coverage;
}

size_t coverage_list_nodes(const struct snapshot *snapshot, struct arena *arena,
                           Welford__Node ***nodes)
{
    const Piece__Roster *roster = coverage_read_roster(snapshot, arena);
    *nodes = ARENA_ARRAY(arena, Welford__Node *, roster->n_members);
    for (size_t i = 0; i < roster->n_members; i++) {
        const Piece__Member *member = roster->members[i];
        Welford__Node *node = (*nodes)[i] = arena_message(arena, &welford__node__descriptor);
        node->name = member->name;
        node->present = member->present;
        for (size_t k = 0; k < roster->n_voters; k++)
            node->voter |= strcmp(roster->voters[k]->name, member->name) == 0;
        if (!member->present)
            continue;
        node->rank = (uint32_t)i;
        node->parent = topology_parent((int)i);
        node->durable = member->durable;
        node->keeper = member->keeper;
        node->files_lacking =
            member->keeper && member->holding ? (uint32_t)member->holding->n_lacking : 0;
        node->disk_failing = member->health->disk_failing;
        node->samples = member->health->samples;
        node->refused = member->health->refused;
    }
    return roster->n_members;
}

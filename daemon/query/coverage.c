#include "daemon/query/coverage.h"

#include "daemon/series/topology.h"

bool coverage_is_stale(const struct snapshot *snapshot, int64_t now_us)
{
    int64_t age_us = now_us - snapshot->as_of_us;
    return age_us > 3000 * snapshot->interval_ms && age_us >= 1000000;
}

static const Piece__Roster *read_roster(const struct snapshot *snapshot, struct arena *arena)
{
    return arena_unpack(arena, &piece__roster__descriptor, snapshot->roster->data,
                        snapshot->roster->size);
}

Welford__Coverage *coverage_describe(const struct snapshot *snapshot, int64_t now_us,
                                     struct arena *arena)
{
    Welford__Coverage *coverage = arena_message(arena, &welford__coverage__descriptor);
    coverage->epoch = snapshot->epoch;
    coverage->age_seconds = (double)(now_us - snapshot->as_of_us) / 1e6;
    coverage->stale = coverage_is_stale(snapshot, now_us);
    coverage->nodes_reporting = snapshot->nodes_reporting;
    coverage->nodes_expected = snapshot->nodes_expected;
    coverage->from_unix_ms =
        snapshot->unix_ms - (snapshot->clock_ms - snapshot->history.grid.began_ms);
    coverage->to_unix_ms = snapshot->unix_ms;
    if (snapshot->nodes_expected == snapshot->nodes_reporting)
        return coverage;
    const Piece__Roster *roster = read_roster(snapshot, arena);
    coverage->absent = ARENA_ARRAY(arena, char *, roster->n_members);
    for (size_t i = snapshot->nodes_reporting; i < roster->n_members; i++)
        coverage->absent[coverage->n_absent++] = roster->members[i]->name;
    return coverage;
}

size_t coverage_list_nodes(const struct snapshot *snapshot, struct arena *arena,
                           Welford__Node ***nodes)
{
    const Piece__Roster *roster = read_roster(snapshot, arena);
    *nodes = ARENA_ARRAY(arena, Welford__Node *, roster->n_members);
    for (size_t i = 0; i < roster->n_members; i++) {
        const Piece__Member *member = roster->members[i];
        Welford__Node *node = (*nodes)[i] = arena_message(arena, &welford__node__descriptor);
        node->name = member->name;
        node->present = member->present;
        if (!member->present)
            continue;
        node->rank = (uint32_t)i;
        node->parent = topology_parent((int)i);
        node->durable = member->durable;
        node->keeper = member->keeper;
        node->disk_failing = member->health->disk_failing;
        node->samples = member->health->samples;
        node->refused = member->health->refused;
    }
    return roster->n_members;
}

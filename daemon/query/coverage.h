/* Describes, for replies, what an answer covers and which nodes are in the cluster. The messages
 * live in `arena`. */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/replica/snapshot.h"
#include "daemon/series/spans.h"
#include "proto/error.h"

/* Whether the node has no job, or the snapshot is older than three intervals and at least a second
 * old. `now_us` is on the monotonic clock. */
bool coverage_is_stale(const struct snapshot *snapshot, int64_t now_us);

const Piece__Roster *coverage_read_roster(const struct snapshot *snapshot, struct arena *arena);

/* The time in the span during which the node was taking samples that the state has. */
double coverage_taking_ms(const Piece__Member *member, struct time_span span);

/* The coverage of an answer with that span, on the cluster's clock. */
Welford__Coverage *coverage_describe(const struct snapshot *snapshot, struct time_span span,
                                     int64_t now_us, struct arena *arena);

/* The span of the cluster's whole life. */
static inline struct time_span coverage_life(const struct snapshot *snapshot)
{
    return (struct time_span){snapshot->history.grid.began_ms, snapshot->clock_ms};
}

/* Lists the spans, which `origin_unix_ms` moves to the wall clock. Returns how many there are. */
size_t coverage_list_spans(int64_t origin_unix_ms, const struct spans *spans, struct arena *arena,
                           Welford__Span ***list);

/* Lists the job's nodes by rank, and then the absent ones. Returns how many. */
size_t coverage_list_nodes(const struct snapshot *snapshot, struct arena *arena,
                           Welford__Node ***nodes);

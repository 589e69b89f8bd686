/* How time is cut into buckets. Edges lie on multiples of a tier's width in UTC, and the older a
 * time is, the wider its tier. The history and all samples that wait for it use the same cuts, so
 * merging waiting samples loses no detail that the history would have kept. */
#pragma once

#include "daemon/base/alloc.h"
#include "daemon/series/tiers.h"

/* The times from `from_ms` on and before `to_ms`, on the cluster's clock. */
struct time_span {
    int64_t from_ms, to_ms;
};

/* The one millisecond that holds this time. */
static inline struct time_span span_of_us(int64_t time_us)
{
    int64_t time_ms = time_us / 1000 - (time_us % 1000 < 0);
    return (struct time_span){time_ms, time_ms + 1};
}

static inline struct time_span span_union(struct time_span a, struct time_span b)
{
    return (struct time_span){int64_min(a.from_ms, b.from_ms), int64_max(a.to_ms, b.to_ms)};
}

struct grid {
    struct tiers tiers;
    int64_t origin_unix_ms; /* the wall clock's time when the cluster's clock reads 0 */
    int64_t from_ms;        /* the history holds every sample from then on, and no earlier one */
    int64_t began_ms;       /* the cluster's first start; only a dated sample is earlier */
    int64_t clock_ms;       /* the present, from which ages count */
};

/* The bucket of that tier's width that holds `time_ms`. The cluster's first start cuts one in two,
 * so that a sample from before it stretches no window of another series. */
struct time_span grid_step(const struct grid *grid, unsigned tier, int64_t time_ms);

/* Where a tier ends and the finer one begins. Tier 0 ends where the present's bucket begins, and
 * the edge of the tier after the last is the start of the history. */
int64_t grid_edge(const struct grid *grid, unsigned tier);

/* The cell that holds `time_ms`: the span within which the history no longer tells times apart. All
 * that is before `from_ms` is one cell, as is all that has aged out since. With the history off,
 * all time is one cell. */
struct time_span grid_cell(const struct grid *grid, int64_t time_ms);

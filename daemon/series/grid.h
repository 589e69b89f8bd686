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

/* It is empty, and may end before it begins, if they do not overlap. */
static inline struct time_span span_intersection(struct time_span a, struct time_span b)
{
    return (struct time_span){int64_max(a.from_ms, b.from_ms), int64_min(a.to_ms, b.to_ms)};
}

static inline struct time_span span_moved(struct time_span span, int64_t by_ms)
{
    return (struct time_span){span.from_ms + by_ms, span.to_ms + by_ms};
}

static inline bool spans_overlap(struct time_span a, struct time_span b)
{
    return a.from_ms < b.to_ms && b.from_ms < a.to_ms;
}

static inline int64_t span_middle_ms(struct time_span span)
{
    return span.from_ms + (span.to_ms - span.from_ms) / 2;
}

#define HOUR_MS INT64_C(3600000)
#define DAY_MS (24 * HOUR_MS)

/* The archive's buckets are fine for their first two days, and an hour wide from then on. */
#define ARCHIVE_FINE_MS (HOUR_MS / 12)
#define ARCHIVE_FINE_AGE_MS (2 * DAY_MS)

struct grid {
    struct tiers tiers;
    int64_t archive_ms;      /* how far back the archive reaches; 0 if it is off */
    int64_t archive_from_ms; /* it holds the samples from then on that the history does not */
    int64_t origin_unix_ms;  /* the wall clock's time when the cluster's clock reads 0 */
    int64_t from_ms;         /* the history holds every sample from then on, and no earlier one */
    int64_t began_ms;        /* the cluster's first start; only a dated sample is earlier */
    int64_t clock_ms;        /* the present, from which ages count */
};

/* The span between two multiples of `width_ms` in UTC that holds `time_ms`. */
struct time_span grid_multiple(const struct grid *grid, int64_t width_ms, int64_t time_ms);

/* The bucket of that width that holds `time_ms`. The cluster's first start cuts one in two, so that
 * a sample from before it stretches no window of another series. */
struct time_span grid_bucket(const struct grid *grid, int64_t width_ms, int64_t time_ms);

static inline struct time_span grid_step(const struct grid *grid, unsigned tier, int64_t time_ms)
{
    return grid_bucket(grid, grid->tiers.width_ms[tier], time_ms);
}

/* The archive's bucket that holds `time_ms`, at that time's present age. */
struct time_span grid_archive_step(const struct grid *grid, int64_t time_ms);

/* The same grid with the wall clock for its clock. The archive's own times are by that one, so that
 * no later step of it moves last week. */
struct grid grid_by_wall(const struct grid *grid);

/* Where a tier ends and the finer one begins. Tier 0 ends where the present's bucket begins, and
 * the edge of the tier after the last is the start of the history. */
int64_t grid_edge(const struct grid *grid, unsigned tier);

/* The cell that holds `time_ms`: the span within which neither the history nor the archive tells
 * times apart. All that is before both is one cell. With no archive, so is all that has aged out of
 * the history since `from_ms`. With the history off, all time is one cell. */
struct time_span grid_cell(const struct grid *grid, int64_t time_ms);

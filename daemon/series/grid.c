#include "daemon/series/grid.h"

struct time_span grid_multiple(const struct grid *grid, int64_t width_ms, int64_t time_ms)
{
    int64_t past_ms = (time_ms + grid->origin_unix_ms) % width_ms;
    int64_t from_ms = time_ms - (past_ms < 0 ? past_ms + width_ms : past_ms);
    return (struct time_span){from_ms, from_ms + width_ms};
}

static struct time_span whole_step(const struct grid *grid, unsigned tier, int64_t time_ms)
{
    return grid_multiple(grid, grid->tiers.width_ms[tier], time_ms);
}

struct time_span grid_bucket(const struct grid *grid, int64_t width_ms, int64_t time_ms)
{
    struct time_span step = grid_multiple(grid, width_ms, time_ms);
    if (time_ms < grid->began_ms)
        step.to_ms = int64_min(step.to_ms, grid->began_ms);
    else
        step.from_ms = int64_max(step.from_ms, grid->began_ms);
    return step;
}

struct time_span grid_archive_step(const struct grid *grid, int64_t time_ms)
{
    int64_t fine_ms = grid_multiple(grid, HOUR_MS, grid->clock_ms - ARCHIVE_FINE_AGE_MS).from_ms;
    return grid_bucket(grid, time_ms < fine_ms ? HOUR_MS : ARCHIVE_FINE_MS, time_ms);
}

struct grid grid_by_wall(const struct grid *grid)
{
    struct grid wall = *grid;
    wall.origin_unix_ms = 0;
    wall.archive_from_ms += grid->origin_unix_ms;
    wall.from_ms += grid->origin_unix_ms;
    wall.began_ms += grid->origin_unix_ms;
    wall.clock_ms += grid->origin_unix_ms;
    return wall;
}

/* Where a tier that ends at `end_ms` begins. Its newest bucket may have only just begun, and counts
 * as one all the same. */
static int64_t tier_start(const struct grid *grid, unsigned tier, int64_t end_ms)
{
    return whole_step(grid, tier, end_ms - 1).to_ms -
           grid->tiers.buckets[tier] * grid->tiers.width_ms[tier];
}

int64_t grid_edge(const struct grid *grid, unsigned tier)
{
    int64_t edge_ms = whole_step(grid, 0, grid->clock_ms).from_ms;
    for (unsigned finer = 0; finer < tier; finer++)
        edge_ms = tier_start(grid, finer, edge_ms);
    return edge_ms;
}

/* The cell of a time that the history has no bucket for, and that is before `end_ms`. */
static struct time_span old_cell(const struct grid *grid, int64_t time_ms, int64_t end_ms)
{
    if (grid->archive_ms == 0)
        return (struct time_span){INT64_MIN, end_ms};
    if (time_ms < grid->archive_from_ms)
        return (struct time_span){INT64_MIN, grid->archive_from_ms};
    struct time_span step = grid_archive_step(grid, time_ms);
    return (struct time_span){int64_max(step.from_ms, grid->archive_from_ms),
                              int64_min(step.to_ms, end_ms)};
}

static struct time_span cell_by_age(const struct grid *grid, int64_t time_ms)
{
    int64_t end_ms = INT64_MAX;
    for (unsigned tier = 0; tier < grid->tiers.count; tier++) {
        int64_t start_ms = tier_start(grid, tier, tier ? end_ms : grid_edge(grid, 0));
        if (time_ms >= start_ms) {
            struct time_span step = grid_step(grid, tier, time_ms);
            return (struct time_span){step.from_ms, int64_min(step.to_ms, end_ms)};
        }
        end_ms = start_ms;
    }
    return old_cell(grid, time_ms, end_ms);
}

/* A history that began lately starts within a cell, which that start then cuts in two. */
struct time_span grid_cell(const struct grid *grid, int64_t time_ms)
{
    if (grid->tiers.count == 0)
        return (struct time_span){INT64_MIN, INT64_MAX};
    if (time_ms < grid->from_ms)
        return old_cell(grid, time_ms, grid->from_ms);
    struct time_span cell = cell_by_age(grid, time_ms);
    return (struct time_span){int64_max(cell.from_ms, grid->from_ms), cell.to_ms};
}

#include "daemon/series/grid.h"

static struct time_span whole_step(const struct grid *grid, unsigned tier, int64_t time_ms)
{
    int64_t width_ms = grid->tiers.width_ms[tier];
    int64_t past_ms = (time_ms + grid->origin_unix_ms) % width_ms;
    int64_t from_ms = time_ms - (past_ms < 0 ? past_ms + width_ms : past_ms);
    return (struct time_span){from_ms, from_ms + width_ms};
}

struct time_span grid_step(const struct grid *grid, unsigned tier, int64_t time_ms)
{
    struct time_span step = whole_step(grid, tier, time_ms);
    if (time_ms < grid->began_ms)
        step.to_ms = int64_min(step.to_ms, grid->began_ms);
    else
        step.from_ms = int64_max(step.from_ms, grid->began_ms);
    return step;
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
    return (struct time_span){INT64_MIN, end_ms};
}

/* A history that began lately starts within a cell, which that start then cuts in two. */
struct time_span grid_cell(const struct grid *grid, int64_t time_ms)
{
    if (grid->tiers.count == 0)
        return (struct time_span){INT64_MIN, INT64_MAX};
    if (time_ms < grid->from_ms)
        return (struct time_span){INT64_MIN, grid->from_ms};
    struct time_span cell = cell_by_age(grid, time_ms);
    return (struct time_span){int64_max(cell.from_ms, grid->from_ms), cell.to_ms};
}

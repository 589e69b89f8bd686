#include "daemon/series/backlog.h"

static bool share_a_cell(const struct grid *grid, struct time_span older, struct time_span newer)
{
    return grid_cell(grid, older.to_ms - 1).to_ms > newer.from_ms;
}

/* Merges neighbouring deltas that share a cell, as they come to do when cells widen with age. */
static void coarsen(struct backlog *backlog, const struct grid *grid)
{
    struct delta *deltas = backlog->deltas.at;
    size_t count = 0;
    for (size_t i = 0; i < backlog->deltas.count; i++) {
        if (count > 0 && share_a_cell(grid, deltas[count - 1].span, deltas[i].span))
            delta_merge(&deltas[count - 1], &deltas[i]);
        else
            deltas[count++] = deltas[i];
    }
    backlog->deltas.count = count;
}

/* The place of the first delta that ends after `time_ms`. */
static size_t find(const struct backlog *backlog, int64_t time_ms)
{
    size_t place = backlog->deltas.count;
    while (place > 0 && backlog->deltas.at[place - 1].span.to_ms > time_ms)
        place--;
    return place;
}

struct delta *backlog_delta(struct backlog *backlog, const struct grid *grid, struct time_span span)
{
    /* While rounds are stuck the grid's clock stands still, and the samples show the time. */
    struct grid now = *grid;
    now.clock_ms = int64_max(now.clock_ms, int64_max(span.to_ms, backlog_end_ms(backlog)) - 1);

    size_t place = find(backlog, grid_cell(&now, span.from_ms).from_ms);
    if (place == backlog->deltas.count ||
        !share_a_cell(&now, span, backlog->deltas.at[place].span)) {
        backlog->recycled.span = span;
        vec_insert(&backlog->deltas, place, backlog->recycled);
        backlog->recycled = (struct delta){0};
    } else {
        struct delta *found = &backlog->deltas.at[place];
        found->span = span_union(found->span, span);
        if (place + 1 == backlog->deltas.count || found->span.to_ms <= found[1].span.from_ms)
            return found;
    }
    coarsen(backlog, &now);
    return &backlog->deltas.at[find(backlog, span.from_ms)];
}

void backlog_add(struct backlog *backlog, const struct grid *grid, const Piece__Part *part,
                 const struct index *replica)
{
    delta_add(backlog_delta(backlog, grid, part_span(part)), part, replica);
}

void backlog_move(struct backlog *backlog, const struct grid *grid, struct backlog *newer)
{
    if (backlog->deltas.count == 0 && newer->deltas.count > 0) {
        struct backlog empty = *backlog;
        *backlog = *newer;
        *newer = empty;
    }
    for (size_t i = 0; i < newer->deltas.count; i++)
        delta_merge(backlog_delta(backlog, grid, newer->deltas.at[i].span), &newer->deltas.at[i]);
    newer->deltas.count = 0;
}

int64_t backlog_end_ms(const struct backlog *backlog)
{
    size_t count = backlog->deltas.count;
    return count ? backlog->deltas.at[count - 1].span.to_ms : INT64_MIN;
}

void backlog_encode(struct backlog *backlog, struct pieces *out)
{
    for (size_t i = 0; i < backlog->deltas.count; i++) {
        delta_encode(&backlog->deltas.at[i], out);
        delta_free(&backlog->recycled);
        backlog->recycled = backlog->deltas.at[i];
    }
    backlog->deltas.count = 0;
}

void backlog_free(struct backlog *backlog)
{
    for (size_t i = 0; i < backlog->deltas.count; i++)
        delta_free(&backlog->deltas.at[i]);
    vec_free(&backlog->deltas);
    delta_free(&backlog->recycled);
}

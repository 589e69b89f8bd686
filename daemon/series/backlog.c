#include "daemon/series/backlog.h"

/* What a delta of one series takes beside that series, with its lists at their least size. */
#define DELTA_OVERHEAD_BYTES 1024

static void discard(struct delta *delta)
{
    if (delta)
        delta_free(delta);
    free(delta);
}

static void absorb(struct delta *delta, struct delta *newer)
{
    delta_merge(delta, newer);
    free(newer);
}

/* ---- Finding a time's delta ---- */

/* While rounds are stuck the grid's clock stands still, and the samples show the time. */
static struct grid grid_at(const struct grid *grid, int64_t end_ms)
{
    struct grid now = *grid;
    if (end_ms > now.clock_ms)
        now.clock_ms = end_ms - 1;
    return now;
}

static bool share_a_cell(const struct grid *grid, struct time_span older, struct time_span newer)
{
    return grid_cell(grid, older.to_ms - 1).to_ms > newer.from_ms;
}

/* Merges neighbouring deltas that share a cell, as they come to do when cells widen with age. That
 * happens only when the present enters a new cell, so it reads the deltas only then. */
static void coarsen(struct backlog *backlog, const struct grid *grid)
{
    int64_t present_ms = grid_cell(grid, grid->clock_ms).from_ms;
    if (present_ms == backlog->coarsened_ms)
        return;
    backlog->coarsened_ms = present_ms;
    struct delta **deltas = backlog->deltas.at;
    size_t count = 0;
    for (size_t i = 0; i < backlog->deltas.count; i++) {
        if (count > 0 && share_a_cell(grid, deltas[count - 1]->span, deltas[i]->span))
            absorb(deltas[count - 1], deltas[i]);
        else
            deltas[count++] = deltas[i];
    }
    backlog->deltas.count = count;
}

/* The place of the first delta that ends after `time_ms`. */
static size_t find(const struct backlog *backlog, int64_t time_ms)
{
    size_t low = 0, high = backlog->deltas.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (backlog->deltas.at[middle]->span.to_ms > time_ms)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Widens the delta at `place` to hold the span, and merges into it those that it then overlaps. */
static struct delta *widen(struct backlog *backlog, size_t place, struct time_span span)
{
    struct delta **deltas = backlog->deltas.at, *delta = deltas[place];
    delta->span = span_union(delta->span, span);
    size_t next = place + 1;
    while (next < backlog->deltas.count && deltas[next]->span.from_ms < delta->span.to_ms)
        absorb(delta, deltas[next++]);
    vec_remove(&backlog->deltas, place + 1, next - place - 1);
    return delta;
}

/* Returns the delta that takes samples of that span. If there is none, it returns NULL and sets
 * `place` to where one belongs. */
static struct delta *find_for(struct backlog *backlog, const struct grid *grid,
                              struct time_span span, size_t *place)
{
    *place = find(backlog, span.from_ms);
    if (*place < backlog->deltas.count) {
        struct delta *delta = backlog->deltas.at[*place];
        if (delta->span.from_ms <= span.from_ms && span.to_ms <= delta->span.to_ms)
            return delta;
    }
    struct grid now = grid_at(grid, int64_max(span.to_ms, backlog_end_ms(backlog)));
    coarsen(backlog, &now);
    *place = find(backlog, grid_cell(&now, span.from_ms).from_ms);
    if (*place < backlog->deltas.count &&
        share_a_cell(&now, span, backlog->deltas.at[*place]->span))
        return widen(backlog, *place, span);
    return NULL;
}

struct delta *backlog_delta(struct backlog *backlog, const struct grid *grid, struct time_span span)
{
    size_t place;
    struct delta *delta = find_for(backlog, grid, span, &place);
    if (delta)
        return delta;
    delta = backlog->recycled ? backlog->recycled : must_zalloc(sizeof *delta);
    backlog->recycled = NULL;
    delta->span = span;
    vec_insert(&backlog->deltas, place, delta);
    return delta;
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
    for (size_t i = 0, place; i < newer->deltas.count; i++) {
        struct delta *moved = newer->deltas.at[i];
        struct delta *delta = find_for(backlog, grid, moved->span, &place);
        if (delta)
            absorb(delta, moved);
        else
            vec_insert(&backlog->deltas, place, moved);
    }
    newer->deltas.count = 0;
}

int64_t backlog_end_ms(const struct backlog *backlog)
{
    size_t count = backlog->deltas.count;
    return count ? backlog->deltas.at[count - 1]->span.to_ms : INT64_MIN;
}

/* ---- Deltas that are older than the history ---- */

int64_t backlog_old_before_ms(const struct grid *grid, int64_t now_ms)
{
    if (grid->archive_ms == 0 || grid->tiers.count == 0)
        return INT64_MIN;
    struct grid now = grid_at(grid, now_ms);
    return int64_max(grid->from_ms, grid_edge(&now, grid->tiers.count));
}

static size_t count_old(const struct backlog *backlog, const struct grid *grid)
{
    return find(backlog, backlog_old_before_ms(grid, backlog_end_ms(backlog)));
}

size_t backlog_old_memory(const struct backlog *backlog, const struct grid *grid)
{
    size_t bytes = 0;
    for (size_t i = count_old(backlog, grid); i-- > 0;)
        bytes += DELTA_OVERHEAD_BYTES + delta_memory(backlog->deltas.at[i]);
    return bytes;
}

static bool share_an_hour(const struct grid *grid, struct time_span older, struct time_span newer)
{
    return newer.to_ms <= grid_bucket(grid, HOUR_MS, older.from_ms).to_ms;
}

/* Merges old neighbours from `first` on, the oldest first, until that has saved `excess` bytes.
 * Returns the bytes that are still to be saved. */
static size_t merge_old(struct backlog *backlog, const struct grid *grid, size_t first,
                        bool within_hours, size_t excess)
{
    struct delta **deltas = backlog->deltas.at;
    size_t end = count_old(backlog, grid), kept = first, next = first + 1;
    for (; next < end && excess > 0; next++) {
        if (within_hours && !share_an_hour(grid, deltas[kept]->span, deltas[next]->span)) {
            deltas[++kept] = deltas[next];
            continue;
        }
        size_t apart = delta_bytes(deltas[kept]) + delta_bytes(deltas[next]);
        absorb(deltas[kept], deltas[next]);
        excess += delta_bytes(deltas[kept]);
        excess -= size_min(excess, apart);
    }
    vec_remove(&backlog->deltas, kept + 1, next - kept - 1);
    return excess;
}

void backlog_bound(struct backlog *backlog, const struct grid *grid, size_t max_bytes)
{
    size_t bytes = 0;
    for (size_t i = count_old(backlog, grid); i-- > 0;)
        bytes += delta_bytes(backlog->deltas.at[i]);
    if (bytes <= max_bytes)
        return;
    /* Deltas that are old even by the grid's own clock were dated so by their senders, who are
     * slowed. They are merged last, as they can span weeks that the archive otherwise has whole. */
    size_t firsts[] = {find(backlog, backlog_old_before_ms(grid, grid->clock_ms)), 0};
    size_t excess = bytes - max_bytes;
    for (size_t i = 0; i < LENGTH(firsts); i++) {
        excess = merge_old(backlog, grid, firsts[i], true, excess);
        excess = merge_old(backlog, grid, firsts[i], false, excess);
    }
}

/* ---- All the deltas ---- */

/* For each delta it goes through the keys or the delta's ids, whichever are fewer. */
void backlog_unresolve(struct backlog *backlog, const struct key *const *keys, size_t count)
{
    if (backlog->deltas.count == 0)
        return;
    struct places places = {0};
    for (size_t i = 0; i < count; i++)
        *places_at(&places, keys[i]->id, i) = (uint32_t)i + 1;
    for (size_t at = 0; at < backlog->deltas.count; at++) {
        struct delta *delta = backlog->deltas.at[at];
        if (count <= delta_count_ids(delta)) {
            for (size_t i = 0; i < count; i++)
                delta_unresolve(delta, keys[i]);
            continue;
        }
        /* It goes backwards, since the last series fills the place of one that leaves. */
        for (size_t i = delta_count_ids(delta); i-- > 0;) {
            uint32_t place = places_get(&places, delta_id(delta, i));
            if (place > 0)
                delta_unresolve(delta, keys[place - 1]);
        }
    }
    places_free(&places);
}

void backlog_encode(struct backlog *backlog, struct pieces *out)
{
    for (size_t i = 0; i < backlog->deltas.count; i++) {
        delta_encode(backlog->deltas.at[i], out);
        discard(backlog->recycled);
        backlog->recycled = backlog->deltas.at[i];
    }
    backlog->deltas.count = 0;
}

void backlog_free(struct backlog *backlog)
{
    for (size_t i = 0; i < backlog->deltas.count; i++)
        discard(backlog->deltas.at[i]);
    vec_free(&backlog->deltas);
    discard(backlog->recycled);
    backlog->recycled = NULL;
}

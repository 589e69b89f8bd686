#include "daemon/query/walk.h"

void walk_begin(struct walk *walk, struct window *window, const struct selector *selector)
{
    walk->window = window;
    walk->ended = false;
    walk->key = walk->live = NULL;
    walk->archived.size = 0;
    selection_begin(&walk->selection, selector, window->snapshot);
    if (window->past)
        window->past->begin(window->past, selector, window->read, window->looks_back);
}

/* Finds the next series on both sides, unless that side has ended. */
static bool look_ahead(struct walk *walk, size_t *budget)
{
    struct past *past = walk->window->past;
    if (!walk->live && !(walk->live = selection_next(&walk->selection, budget)) &&
        !walk->selection.ended)
        return false;
    return !past || walk->archived.size > 0 || past->ended ||
           past->next(past, budget, &walk->archived) || past->ended;
}

bool walk_next(struct walk *walk, size_t *budget)
{
    if (!look_ahead(walk, budget))
        return false;
    walk->ended = !walk->live && walk->archived.size == 0;
    if (walk->ended)
        return false;
    int order = !walk->live                ? 1
                : walk->archived.size == 0 ? -1
                                           : text_compare(key_view(walk->live), walk->archived);
    walk->key =
        order <= 0 ? walk->live : key_place(walk->window->past->key_space, walk->archived, NO_ID);
    walk->is_in_archive = order >= 0;
    if (order <= 0)
        walk->live = NULL;
    if (order >= 0)
        walk->archived.size = 0;
    walk->archived_tenure = (struct tenure){false, INT64_MAX};
    walk->bucket = order <= 0 ? walk->window->first : walk->window->end;
    walk->archived_count = 0;
    walk->reads = walk->stand_in_bytes = 0;
    return true;
}

static bool read_archive(struct walk *walk, struct record *record)
{
    struct past *past = walk->window->past;
    struct tenure *tenure = &walk->archived_tenure;
    if (!past || !walk->is_in_archive)
        return false;
    while ((walk->is_in_archive = past->read(past, record))) {
        walk->reads++;
        if (record->span.to_ms > walk->window->earliest_ms) {
            tenure->since_ms = int64_min(tenure->since_ms, record->span.to_ms);
            walk->archived_count += record->moments.count.hi;
            return true;
        }
        tenure->is_older = true;
    }
    /* A series that has expired may have been gone for weeks, so for it only the lead-in counts. */
    tenure->is_older |= past->has_earlier && walk->key->id != NO_ID;
    return false;
}

bool walk_read(struct walk *walk, struct record *record)
{
    if (read_archive(walk, record))
        return true;
    while (walk->bucket < walk->window->end) {
        const struct bucket *bucket = &walk->window->snapshot->history.buckets[walk->bucket++];
        walk->reads++;
        record->moments = bucket_read(bucket, walk->key->id);
        if (!moments_are_empty(&record->moments)) {
            record->span = bucket->span;
            record->sketch = bucket_sketch(bucket, walk->key->id);
            return true;
        }
    }
    return false;
}

void walk_read_total(const struct walk *walk, struct record *record)
{
    const struct snapshot *snapshot = walk->window->snapshot;
    record->moments = snapshot_series(snapshot, walk->key->id)->total;
    record->sketch = sketches_read(&snapshot->sketches, walk->key->id);
}

void walk_reach_back(struct walk *walk)
{
    struct window *window = walk->window;
    const struct grid *grid = &window->snapshot->history.grid;
    int64_t early_ms =
        walk->key->id == NO_ID ? 0 : snapshot_early_ms(window->snapshot, walk->key->id);
    if (window->whole) {
        window->from_ms = int64_min(window->from_ms, grid->began_ms - early_ms);
        return;
    }
    /* A series that is older than the window was there for all of it. */
    if (window->past && early_ms > 0 && grid->began_ms - early_ms < window->earliest_ms)
        window->from_ms = window->earliest_ms;
    for (struct record record; walk_read(walk, &record);) {
        int64_t from_ms = record.span.from_ms;
        if (from_ms < grid->from_ms && from_ms < window->from_ms)
            from_ms = grid_archive_step(grid, from_ms).from_ms;
        window->from_ms = int64_min(window->from_ms, int64_max(from_ms, window->earliest_ms));
    }
}

/* The series' total shows whether it has samples besides those from the window on, as long as the
 * history has all of those. Otherwise only the archive can tell. */
struct tenure walk_tenure(const struct walk *walk)
{
    const struct window *window = walk->window;
    const struct snapshot *snapshot = window->snapshot;
    struct tenure tenure = walk->archived_tenure;
    if (walk->key->id == NO_ID)
        return tenure;
    double count = walk->archived_count;
    for (uint32_t at = window->first; at < snapshot->history.bucket_count; at++) {
        const struct bucket *bucket = &snapshot->history.buckets[at];
        double here = bucket_read(bucket, walk->key->id).count.hi;
        count += here;
        if (here > 0 && at < window->end)
            tenure.since_ms = int64_min(tenure.since_ms, bucket->span.to_ms);
    }
    double total = snapshot_series(snapshot, walk->key->id)->total.count.hi;
    tenure.is_older |=
        window->to_ms >= snapshot->history.grid.from_ms && count < total * (1 - COUNT_ROUNDING);
    return tenure;
}

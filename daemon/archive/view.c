#include "daemon/archive/view.h"

/* The archive's times are by the wall clock, and an answer's by the cluster's. */
static int64_t origin_of(const struct view *view)
{
    return view->snapshot->history.grid.origin_unix_ms;
}

static void add_span(const struct view *view, struct spans *list, struct time_span span)
{
    vec_push(list, span_moved(span, -origin_of(view)));
}

static void add_sources(struct view *view, const struct selector *selector, bool looks_back)
{
    struct time_span reach = {looks_back ? INT64_MIN : view->span.from_ms, view->span.to_ms};
    merge_add_deletions(&view->merge, view->catalog, UINT64_MAX);
    for (size_t i = 0; i < view->catalog->n_files; i++) {
        const Piece__File *file = view->catalog->files[i];
        struct held *held = &view->files[i];
        held->is_read = held->is_usable && spans_overlap(SPAN_OF(file), reach);
        if (held->is_read && spans_overlap(SPAN_OF(file), view->span))
            merge_add_volume(&view->merge, held->volume, file->epoch);
        else if (held->is_read)
            merge_add_keys(&view->merge, held->volume, file->epoch);
    }
    const struct retired *retired = &view->snapshot->retired;
    VEC(const struct unfiled *) list = {0};
    for (size_t i = 0; i < retired->unfiled_count; i++)
        if (retired->unfiled[i].series.size > 0 && spans_overlap(retired->unfiled[i].span, reach))
            vec_push(&list, &retired->unfiled[i]);
    merge_add_unfiled(&view->merge, list.at, list.count, selector);
    vec_free(&list);
}

/* A view serves one query, so its sources serve each pass. */
static void begin(struct past *past, const struct selector *selector, struct time_span span,
                  bool looks_back)
{
    struct view *view = (struct view *)past;
    view->span = span_moved(span, origin_of(view));
    if (!view->merge.search.selector)
        add_sources(view, selector, looks_back);
    merge_begin(&view->merge, selector);
    past->ended = false;
}

static bool next(struct past *past, size_t *budget, struct text *key)
{
    struct view *view = (struct view *)past;
    bool is_found = merge_next(&view->merge, budget, key);
    past->ended = view->merge.ended;
    past->has_earlier = is_found && merge_has_unread(&view->merge);
    return is_found;
}

static bool read_record(struct past *past, struct record *record)
{
    struct view *view = (struct view *)past;
    while (merge_read(&view->merge, record)) {
        past->has_earlier |= record->span.to_ms <= view->span.from_ms;
        if (!spans_overlap(record->span, view->span))
            continue;
        record->span = span_moved(record->span, -origin_of(view));
        record->moments.last_us -= (double)origin_of(view) * 1000;
        return true;
    }
    return false;
}

static void hold_file(struct view *view, size_t place, struct vault *vault, bool reads_damaged)
{
    const Piece__File *file = view->catalog->files[place];
    struct volume *volume = vault_hold(vault, file->digest);
    bool is_whole = volume && !volume->is_damaged;
    bool is_usable = is_whole || (reads_damaged && volume && volume->contents);
    view->files[place] = (struct held){volume, is_whole, .is_usable = is_usable};
    if (!is_whole)
        add_span(view, &view->past.gaps, SPAN_OF(file));
    for (size_t i = 0; is_usable && i < volume->contents->n_from_ms; i++)
        add_span(view, &view->past.buckets,
                 (struct time_span){volume->contents->from_ms[i], volume->contents->to_ms[i]});
}

void view_open(struct view *view, const struct snapshot *snapshot, struct vault *vault,
               bool reads_damaged)
{
    *view =
        (struct view){{.begin = begin, .next = next, .read = read_record}, .snapshot = snapshot};
    const struct retired *retired = &snapshot->retired;
    const Piece__Catalog *catalog = view->catalog = retired_read_catalog(retired, &view->arena);
    view->files = ARENA_ARRAY(&view->arena, struct held, catalog->n_files);
    for (size_t i = 0; i < catalog->n_files; i++)
        hold_file(view, i, vault, reads_damaged);
    for (size_t i = 0; i < catalog->n_gaps; i++)
        add_span(view, &view->past.gaps, SPAN_OF(catalog->gaps[i]));
    for (size_t i = 0; i < retired->unfiled_count; i++) {
        struct spans *list =
            retired->unfiled[i].series.size ? &view->past.buckets : &view->past.gaps;
        add_span(view, list, retired->unfiled[i].span);
    }
}

int64_t view_lacking_ms(const struct view *view, struct time_span span)
{
    int64_t lacking_ms = 0;
    for (size_t i = 0; i < view->catalog->n_files; i++) {
        const Piece__File *file = view->catalog->files[i];
        if (!view->files[i].is_whole && span.from_ms < span.to_ms &&
            spans_overlap(span_moved(SPAN_OF(file), -origin_of(view)), span))
            lacking_ms += file->to_ms - file->from_ms;
    }
    return lacking_ms;
}

const struct volume *view_find_damage(const struct view *view)
{
    for (size_t i = 0; view->catalog && i < view->catalog->n_files; i++)
        if (view->files[i].is_read && view->files[i].is_whole && view->files[i].volume->is_damaged)
            return view->files[i].volume;
    return NULL;
}

void view_close(struct view *view)
{
    merge_free(&view->merge);
    for (size_t i = 0; view->catalog && i < view->catalog->n_files; i++)
        volume_release(view->files[i].volume);
    vec_free(&view->past.buckets);
    vec_free(&view->past.gaps);
    arena_free(&view->arena);
    *view = (struct view){0};
}

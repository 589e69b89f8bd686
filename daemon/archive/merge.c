#include "daemon/archive/merge.h"

/* A seek may wait for the disk. It counts as this many keys of a step's budget, for each source. */
#define SEEK_WORK 8

void merge_add_deletions(struct merge *merge, const Piece__Catalog *catalog, uint64_t epoch)
{
    for (size_t i = 0; i < catalog->n_deletions && catalog->deletions[i]->epoch <= epoch; i++) {
        struct text request = text_of_bytes(catalog->deletions[i]->request);
        struct deletion deletion = {.epoch = catalog->deletions[i]->epoch,
                                    .selector = selector_of_past_delete(request, &merge->arena)};
        vec_push(&merge->deletions, deletion);
    }
}

void merge_add_volume(struct merge *merge, struct volume *volume, uint64_t epoch)
{
    struct source *source = volume_source(volume);
    source->epoch = epoch;
    vec_push(&merge->sources, source);
}

void merge_add_keys(struct merge *merge, struct volume *volume, uint64_t epoch)
{
    merge_add_volume(merge, volume, epoch);
    merge->sources.at[merge->sources.count - 1]->is_for_keys = true;
}

/* Samples share a source unless a delete came between them. */
void merge_add_unfiled(struct merge *merge, const struct unfiled *const *unfiled, size_t count,
                       const struct selector *selector)
{
    size_t deletion = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (deletion < merge->deletions.count &&
               merge->deletions.at[deletion].epoch < unfiled[first]->epoch)
            deletion++;
        uint64_t last_epoch =
            deletion < merge->deletions.count ? merge->deletions.at[deletion].epoch : UINT64_MAX;
        while (end < count && unfiled[end]->epoch <= last_epoch)
            end++;
        vec_push(&merge->sources, unfiled_source(unfiled + first, end - first, selector));
    }
}

static void seek(struct merge *merge, struct text key, bool may_go_back)
{
    merge->current.count = 0;
    for (size_t i = 0; i < merge->sources.count; i++) {
        struct source *source = merge->sources.at[i];
        if (may_go_back || (source->key.size > 0 && text_compare(source->key, key) < 0))
            vec_push(&merge->current, source);
    }
    for (size_t i = 0; i < merge->current.count; i++)
        if (merge->current.at[i]->expect_seek)
            merge->current.at[i]->expect_seek(merge->current.at[i], key);
    for (size_t i = 0; i < merge->current.count; i++)
        merge->current.at[i]->seek(merge->current.at[i], key);
    merge->current.count = 0;
}

void merge_begin(struct merge *merge, const struct selector *selector)
{
    merge->search = (struct search){selector, 0};
    merge->ended = false;
    seek(merge, selector ? pattern_prefix(&selector->name) : text_of(""), true);
}

/* Moves past the current series, and lists the sources that have the lowest key then. */
static void advance(struct merge *merge)
{
    for (size_t i = 0; i < merge->current.count; i++)
        merge->current.at[i]->next(merge->current.at[i]);
    merge->current.count = 0;
    for (size_t i = 0; i < merge->sources.count; i++) {
        struct source *source = merge->sources.at[i];
        if (source->key.size == 0)
            continue;
        int order = merge->current.count ? text_compare(source->key, merge->current.at[0]->key) : 0;
        if (order < 0)
            merge->current.count = 0;
        if (order <= 0)
            vec_push(&merge->current, source);
    }
}

/* Finds the newest delete that matches the series. Returns whether any source still has it. */
static bool survives(struct merge *merge, struct text key, size_t *budget)
{
    uint64_t oldest = UINT64_MAX, newest = 0;
    for (size_t i = 0; i < merge->current.count; i++) {
        oldest = size_min(oldest, merge->current.at[i]->epoch);
        newest = size_max(newest, merge->current.at[i]->epoch);
    }
    merge->deleted_epoch = 0;
    for (size_t i = merge->deletions.count; i-- > 0 && merge->deletions.at[i].epoch > oldest;) {
        *budget -= *budget > 0;
        if (selector_matches(&merge->deletions.at[i].selector, key)) {
            merge->deleted_epoch = merge->deletions.at[i].epoch;
            merge->has_deleted = true;
            break;
        }
    }
    return newest >= merge->deleted_epoch;
}

bool merge_next(struct merge *merge, size_t *budget, struct text *key)
{
    struct leap_target target;
    while (*budget > 0 && !merge->ended) {
        advance(merge);
        *budget -= size_min(*budget, 1 + merge->sources.count / SEEK_WORK);
        struct text found = merge->current.count ? merge->current.at[0]->key : (struct text){0};
        enum finding finding = found.size == 0 ? FINDING_END
                               : merge->search.selector
                                   ? search_look_at(&merge->search, found, &target)
                                   : FINDING_MATCH;
        if (finding == FINDING_MATCH && survives(merge, found, budget)) {
            merge->reading = 0;
            merge->has_begun_reading = false;
            *key = found;
            return true;
        }
        if (finding == FINDING_LEAP) {
            *budget -= size_min(*budget, SEEK_WORK * merge->sources.count);
            seek(merge, (struct text){target.data, target.size}, false);
        }
        merge->ended = finding == FINDING_END;
    }
    return false;
}

bool merge_read(struct merge *merge, struct record *record)
{
    for (size_t i = 0; !merge->has_begun_reading && i < merge->current.count; i++)
        if (merge->current.at[i]->expect_read && !merge->current.at[i]->is_for_keys)
            merge->current.at[i]->expect_read(merge->current.at[i]);
    merge->has_begun_reading = true;
    for (; merge->reading < merge->current.count; merge->reading++) {
        struct source *source = merge->current.at[merge->reading];
        if (!source->is_for_keys && source->epoch >= merge->deleted_epoch &&
            source->read(source, record))
            return true;
    }
    return false;
}

bool merge_has_unread(const struct merge *merge)
{
    for (size_t i = 0; i < merge->current.count; i++)
        if (merge->current.at[i]->is_for_keys &&
            merge->current.at[i]->epoch >= merge->deleted_epoch)
            return true;
    return false;
}

bool merge_has_failed(const struct merge *merge)
{
    for (size_t i = 0; i < merge->sources.count; i++)
        if (merge->sources.at[i]->has_failed)
            return true;
    return false;
}

void merge_free(struct merge *merge)
{
    for (size_t i = 0; i < merge->sources.count; i++)
        merge->sources.at[i]->free(merge->sources.at[i]);
    vec_free(&merge->sources);
    vec_free(&merge->current);
    vec_free(&merge->deletions);
    arena_free(&merge->arena);
    *merge = (struct merge){0};
}

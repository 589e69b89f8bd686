#include "daemon/tree/catalog.h"

#define MAX_GAPS 100

/* A copied message must not point to the unknown fields of the original. */
#define FORGET_UNKNOWN(message)                                                                    \
    ((message).base.n_unknown_fields = 0, (message).base.unknown_fields = NULL)

Piece__File catalog_copy_file(const Piece__File *file)
{
    Piece__File copy = *file;
    FORGET_UNKNOWN(copy);
    return copy;
}

void catalog_decode(struct catalog *catalog, const struct retired *retired)
{
    struct arena arena = {0};
    const Piece__Catalog *from = retired_read_catalog(retired, &arena);
    *catalog = (struct catalog){from->filed_epoch, .filing = PIECE__FILING__INIT};
    for (size_t i = 0; i < from->n_files; i++)
        vec_push(&catalog->files, catalog_copy_file(from->files[i]));
    for (size_t i = 0; i < from->n_gaps; i++)
        vec_push(&catalog->gaps, SPAN_OF(from->gaps[i]));
    for (size_t i = 0; i < from->n_deletions; i++) {
        Piece__Deletion deletion = *from->deletions[i];
        FORGET_UNKNOWN(deletion);
        deletion.request.data = must_copy(deletion.request.data, deletion.request.len);
        vec_push(&catalog->deletions, deletion);
    }
    for (size_t i = 0; from->filing && i < from->filing->n_recipes; i++) {
        vec_push(&catalog->recipes, *from->filing->recipes[i]);
        FORGET_UNKNOWN(catalog->recipes.at[i]);
    }
    if (from->filing) {
        catalog->filing = *from->filing;
        FORGET_UNKNOWN(catalog->filing);
    }
    arena_free(&arena);
}

/* Protobuf wants a list of messages as pointers. */
static void *point_to(void *items, size_t count, size_t size, struct arena *arena)
{
    void **pointers = ARENA_ARRAY(arena, void *, count);
    for (size_t i = 0; i < count; i++)
        pointers[i] = (char *)items + i * size;
    return pointers;
}

#define LEND(message, field, vec, arena)                                                           \
    ((message).n_##field = (vec).count,                                                            \
     (message).field = point_to((vec).at, (vec).count, sizeof *(vec).at, arena))

struct piece *catalog_encode(const struct catalog *catalog, uint64_t epoch)
{
    struct arena arena = {0};
    Piece__Catalog message = PIECE__CATALOG__INIT;
    message.epoch = epoch;
    message.filed_epoch = catalog->filed_epoch;
    LEND(message, files, catalog->files, &arena);
    LEND(message, deletions, catalog->deletions, &arena);
    message.gaps = ARENA_ARRAY(&arena, Piece__Span *, catalog->gaps.count);
    for (size_t i = 0; i < catalog->gaps.count; i++) {
        Piece__Span *gap = message.gaps[message.n_gaps++] =
            arena_message(&arena, &piece__span__descriptor);
        gap->from_ms = catalog->gaps.at[i].from_ms;
        gap->to_ms = catalog->gaps.at[i].to_ms;
    }
    Piece__Filing filing = catalog->filing;
    LEND(filing, recipes, catalog->recipes, &arena);
    message.filing = filing.n_recipes > 0 ? &filing : NULL;
    struct piece *piece = piece_pack(PIECE_CATALOG, &message);
    arena_free(&arena);
    return piece;
}

void catalog_add_gap(struct catalog *catalog, struct time_span span)
{
    struct spans *gaps = &catalog->gaps;
    vec_push(gaps, span);
    spans_join(gaps, true);
    if (gaps->count > MAX_GAPS) {
        gaps->at[1].from_ms = gaps->at[0].from_ms;
        vec_remove(gaps, 0, 1);
    }
}

void catalog_end_filing(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->files.count; i++)
        catalog->files.at[i].recipe = 0;
    catalog->recipes.count = 0;
}

void catalog_free(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->deletions.count; i++)
        free(catalog->deletions.at[i].request.data);
    vec_free(&catalog->deletions);
    vec_free(&catalog->files);
    vec_free(&catalog->gaps);
    vec_free(&catalog->recipes);
}

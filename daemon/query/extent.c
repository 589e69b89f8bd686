#include "daemon/query/extent.h"

#include "daemon/query/coverage.h"

Welford__Archive *extent_describe(const struct snapshot *snapshot, struct arena *arena)
{
    struct grid wall = grid_by_wall(&snapshot->history.grid);
    const struct retired *retired = &snapshot->retired;
    if (wall.archive_ms == 0)
        return NULL;
    const Piece__Catalog *catalog = retired_read_catalog(retired, arena);
    const Piece__Roster *roster = coverage_read_roster(snapshot, arena);
    Welford__Archive *archive = arena_message(arena, &welford__archive__descriptor);
    archive->seconds = (double)wall.archive_ms / 1e3;
    archive->files = (uint32_t)catalog->n_files;
    archive->unfiled_bytes = snapshot->unfiled_bytes;
    archive->deletes = (uint32_t)catalog->n_deletions;

    int64_t from_ms = int64_min(wall.began_ms, retired_unfiled_from_ms(retired));
    struct spans gaps = {0};
    for (size_t i = 0; i < catalog->n_files; i++) {
        const Piece__File *file = catalog->files[i];
        archive->bytes += file->bytes;
        from_ms = int64_min(from_ms, file->from_ms);
        if (members_have_lost_file(roster->members, roster->n_members, file->digest))
            vec_push(&gaps, SPAN_OF(file));
    }
    archive->from_unix_ms = int64_max(from_ms, wall.archive_from_ms);

    for (size_t i = 0; i < catalog->n_gaps; i++)
        vec_push(&gaps, SPAN_OF(catalog->gaps[i]));
    spans_keep_within(&gaps, (struct time_span){wall.archive_from_ms, wall.clock_ms});
    archive->n_gaps = coverage_list_spans(0, &gaps, arena, &archive->gaps);
    vec_free(&gaps);
    return archive;
}

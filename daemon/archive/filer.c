#include "daemon/archive/filer.h"

static void end_build(struct filer *filer)
{
    if (filer->draft.hash)
        draft_discard(&filer->draft);
    build_free(&filer->build);
    snapshot_release(filer->inputs);
    filer->inputs = NULL;
}

void filer_follow(struct filer *filer, const Piece__Filing *filing)
{
    if (filing && filing->epoch == filer->epoch)
        return;
    end_build(filer);
    vec_free(&filer->made);
    filer->epoch = filing ? filing->epoch : 0;
    filer->is_busy = filing != NULL;
}

static bool write_slice(struct filer *filer, const Piece__Catalog *catalog)
{
    struct bytes *out = &filer->build.writer.out;
    struct text bytes = {out->at, out->count};
    out->count = 0;
    return bytes.size == 0 || (room_make(filer->room, filer->draft.vault, catalog,
                                         filer->draft.size + bytes.size, filer->build.span.to_ms) &&
                               draft_write(&filer->draft, bytes, &filer->error));
}

static bool finish_file(struct filer *filer)
{
    const struct build *build = &filer->build;
    Piece__File file = PIECE__FILE__INIT;
    file.from_ms = build->span.from_ms;
    file.to_ms = build->span.to_ms;
    file.width_ms = build->width_ms;
    if (build->unchanged) {
        file.digest = build->unchanged->digest;
        file.bytes = volume_size(build->unchanged);
    } else if (filer->draft.size > 0) {
        file.digest = draft_digest(&filer->draft);
        file.bytes = filer->draft.size;
        if (!draft_keep(&filer->draft, &filer->error))
            return false;
        filer->error.text[0] = '\0';
    }
    vec_push(&filer->made, file);
    end_build(filer);
    return true;
}

/* Making room for one file may have cost an earlier one of the same filing its place. */
static bool has_all(const struct filer *filer)
{
    for (size_t i = 0; i < filer->made.count; i++)
        if (filer->made.at[i].digest && !vault_find(filer->draft.vault, filer->made.at[i].digest))
            return false;
    return true;
}

static bool advance(struct filer *filer, struct snapshot *snapshot, const Piece__Catalog *catalog)
{
    if (!filer->inputs) {
        filer->inputs = snapshot_hold(snapshot);
        room_measure(filer->room, filer->draft.vault);
        if (!build_begin(&filer->build, snapshot, catalog, (uint32_t)filer->made.count,
                         filer->draft.vault))
            return false;
    }
    if (!build_step(&filer->build) || !write_slice(filer, catalog) ||
        (filer->build.is_done && !finish_file(filer)))
        return false;
    filer->is_busy = filer->made.count < catalog->filing->n_recipes;
    return filer->is_busy || has_all(filer);
}

void filer_step(struct filer *filer, struct snapshot *snapshot, const Piece__Catalog *catalog)
{
    if (advance(filer, snapshot, catalog))
        return;
    end_build(filer);
    filer->made.count = 0;
    filer->is_busy = false;
}

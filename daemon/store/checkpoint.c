#include "daemon/store/checkpoint.h"

/* A commit waits behind a checkpoint for at most one slice. */
#define SLICE_BYTES (2u << 20)

void checkpoint_log_epoch(struct db *db, uint64_t epoch, const struct pieces *pieces)
{
    if (epoch <= db->state.stored_epoch)
        return; /* a commit that reported failure has logged it after all */
    size_t count = 0;
    for (size_t i = 0; i < pieces->count; i++)
        count += pieces->at[i]->kind != PIECE_ROSTER;
    for (size_t i = 0, place = 0; i < pieces->count; i++) {
        if (pieces->at[i]->kind == PIECE_ROSTER) {
            shelf_put_only(db, SHELF_ROSTER, pieces->at[i]);
        } else {
            shelf_put(db, (struct position){SHELF_LOG, epoch, place, place + 1 == count},
                      pieces->at[i]);
            place++;
        }
    }
    db->state.stored_epoch = epoch;
    db->state.logged++;
}

void checkpoint_drop_with_log(struct db *db)
{
    shelf_drop(db, WHOLE(SHELF_CHECKPOINT));
    shelf_drop(db, WHOLE(SHELF_LOG));
    shelf_drop(db, WHOLE(SHELF_ROSTER));
    db->state.checkpoint = db->state.stored_epoch = db->state.logged = 0;
}

void checkpoint_read_with_log(struct db *db, shelf_reader *each, void *context)
{
    db_read_state(db);
    uint64_t number = db->state.checkpoint;
    if (number && !shelf_read(db, (struct span){SHELF_CHECKPOINT, number, number}, each, context))
        db_damaged(db, "its checkpoint is missing");
    if (shelf_read(db, WHOLE(SHELF_LOG), each, context) != db->state.logged)
        db_damaged(db, "its log lacks an epoch");
}

void checkpoint_drop_unfinished(struct db *db)
{
    shelf_drop(db, (struct span){SHELF_CHECKPOINT, db->state.checkpoint + 1, SHELF_END});
}

static void switch_to(struct db *db, const struct checkpoint *checkpoint)
{
    const struct snapshot *snapshot = checkpoint->writer.snapshot;
    uint64_t replaced = checkpoint->compacts ? snapshot->epoch : SHELF_END;
    shelf_drop(db, (struct span){SHELF_CHECKPOINT, 0, checkpoint->number - 1});
    shelf_drop(db, (struct span){SHELF_LOG, 0, replaced});
    if (!checkpoint->compacts)
        shelf_put_only(db, SHELF_ROSTER, snapshot->roster);
    if (!checkpoint->compacts || snapshot->epoch > db->state.stored_epoch)
        db->state.stored_epoch = snapshot->epoch;
    db->state.checkpoint = checkpoint->number;
    db->state.logged =
        db_run(db, "SELECT count(*) FROM pieces WHERE shelf = ? AND ends", NUMBERS(SHELF_LOG));
}

/* A piece is written only once the next is known, since the last piece must be marked as the end.
 * The piece that is left over is made again for the next slice, so that nothing is held between
 * slices. */
static void write_slice(struct db *db, struct checkpoint *checkpoint)
{
    struct snapshot_writer ahead = checkpoint->writer;
    struct piece *piece = snapshot_write_next(&ahead);
    for (size_t bytes = 0; piece && bytes < SLICE_BYTES;) {
        checkpoint->writer = ahead;
        struct piece *next = snapshot_write_next(&ahead);
        shelf_put(
            db, (struct position){SHELF_CHECKPOINT, checkpoint->number, checkpoint->place++, !next},
            piece);
        bytes += piece->size;
        piece_release(piece);
        piece = next;
    }
    checkpoint->done = !piece;
    piece_release(piece);
}

bool checkpoint_advance(struct db *db, struct checkpoint *checkpoint, struct error *error)
{
    struct checkpoint advanced = *checkpoint;
    db_begin(db);
    if (advanced.place == 0) {
        checkpoint_drop_unfinished(db);
        advanced.number = db->state.checkpoint + 1;
    }
    write_slice(db, &advanced);
    if (advanced.done)
        switch_to(db, &advanced);
    if (!db_commit(db, error))
        return false;
    *checkpoint = advanced;
    return true;
}

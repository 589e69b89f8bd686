#include "daemon/store/journal.h"

#include <inttypes.h>

#include "daemon/store/receipt_rows.h"

static void put_mark(struct db *db, const struct stream_mark *mark)
{
    if (mark->forget) {
        db_run(db, "DELETE FROM streams WHERE id = ?", NUMBERS(mark->stream));
        return;
    }
    uint64_t order = ++db->state.marks;
    uint64_t checksum =
        db_checksum(NUMBERS(mark->stream, mark->batch, mark->refused, order), NULL, 0);
    db_run(db, "REPLACE INTO streams VALUES (?, ?, ?, ?, ?)",
           NUMBERS(mark->stream, mark->batch, mark->refused, order, checksum));
}

size_t journal_add(struct db *db, const struct seal *seal, uint64_t number)
{
    size_t bytes = 0;
    struct changes_cursor cursor = {.changes = &seal->changes};
    struct piece *part = changes_pack(&cursor);
    for (uint64_t place = 0; part; place++) {
        struct piece *next = db->code ? NULL : changes_pack(&cursor);
        shelf_put(db, (struct position){SHELF_JOURNAL, number, place, !next}, part);
        bytes += part->size;
        piece_release(part);
        part = next;
    }
    if (number > db->state.last)
        db->state.last = number;
    for (size_t i = 0; i < seal->marks.count; i++)
        put_mark(db, &seal->marks.at[i]);
    for (size_t i = 0; i < seal->receipts.count; i++)
        receipt_rows_put(db, &seal->receipts.at[i]);
    return bytes;
}

static uint64_t merged_after(const struct piece *piece)
{
    Piece__Merged *merged = piece_unpack(piece);
    uint64_t after = merged->after;
    message_free(merged);
    return after;
}

void journal_merge(struct db *db, uint64_t number, const struct pieces *pieces)
{
    uint64_t after = merged_after(pieces->at[0]);
    if (after < db->state.trimmed)
        return;
    shelf_drop(db, (struct span){SHELF_JOURNAL, after + 1, number});
    shelf_put_record(db, SHELF_JOURNAL, number, pieces);
}

void journal_trim(struct db *db, uint64_t number)
{
    if (number > db->state.trimmed)
        db->state.trimmed = number < db->state.last ? number : db->state.last;
    shelf_drop(db, (struct span){SHELF_JOURNAL, 0, db->state.trimmed});
}

struct replay {
    uint64_t complete; /* no delta up to this one was missing */
    shelf_reader *each;
    void *context;
};

static void replay_piece(void *context, uint64_t number, struct piece *piece)
{
    struct replay *replay = context;
    bool is_head = piece->kind == PIECE_MERGED;
    if ((is_head ? merged_after(piece) : number - 1) <= replay->complete)
        replay->complete = number;
    if (replay->each && !is_head && replay->complete == number)
        replay->each(replay->context, number, piece);
    else
        piece_release(piece);
}

void journal_read(struct db *db, uint64_t above, shelf_reader *each, void *context)
{
    db_read_state(db);
    uint64_t last = db->state.last;
    struct replay replay = {above, each, context};
    shelf_read(db, (struct span){SHELF_JOURNAL, above + 1, last}, replay_piece, &replay);
    if (replay.complete < last)
        db_damaged(db, "its journal lacks some of the deltas %" PRIu64 " to %" PRIu64, above + 1,
                   last);
}

void journal_read_streams(struct db *db, void (*each)(void *, const struct stream_mark *),
                          void *context)
{
    sqlite3_stmt *row = db_query(
        db, "SELECT id, batch, refused, mark, checksum FROM streams ORDER BY mark", NO_NUMBERS);
    while (db_next(db, row)) {
        struct stream_mark mark = {
            .stream = db_column(row, 0), .batch = db_column(row, 1), .refused = db_column(row, 2)};
        if (db_column(row, 4) !=
            db_checksum(NUMBERS(mark.stream, mark.batch, mark.refused, db_column(row, 3)), NULL, 0))
            db_damaged(db, "a stream fails its checksum");
        else if (each)
            each(context, &mark);
    }
}

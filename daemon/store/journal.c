#include "daemon/store/journal.h"

#include <inttypes.h>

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
    for (uint64_t place = 0; cursor.done < seal->changes.count && !db->code; place++) {
        struct piece *part = changes_pack(&cursor, PIECE_TARGET_BYTES);
        bool is_last = cursor.done == seal->changes.count;
        shelf_put(db, (struct position){SHELF_JOURNAL, number, place, is_last}, part);
        bytes += part->size;
        piece_release(part);
    }
    if (number > db->state.last)
        db->state.last = number;
    for (size_t i = 0; i < seal->marks.count; i++)
        put_mark(db, &seal->marks.at[i]);
    return bytes;
}

void journal_trim(struct db *db, uint64_t number)
{
    if (number > db->state.trimmed)
        db->state.trimmed = number < db->state.last ? number : db->state.last;
    shelf_drop(db, (struct span){SHELF_JOURNAL, 0, db->state.trimmed});
}

void journal_read(struct db *db, uint64_t above, shelf_reader *each, void *context)
{
    db_read_state(db);
    uint64_t last = db->state.last;
    if (above < last &&
        shelf_read(db, (struct span){SHELF_JOURNAL, above + 1, last}, each, context) < last - above)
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

#include "daemon/store/shelf.h"

#include <inttypes.h>

static const char *const record_names[] = {
    [SHELF_JOURNAL] = "delta",           [SHELF_LOG] = "epoch",
    [SHELF_CHECKPOINT] = "checkpoint",   [SHELF_ROSTER] = "roster",
    [SHELF_SETTLEMENT] = "settlement",   [SHELF_READINGS] = "gauge record",
    [SHELF_FEED] = "feed record",        [SHELF_TOTALS] = "record of totals",
    [SHELF_POINTS] = "record of points",
};

/* The checksum covers the position too, so a piece is valid only where it was put. */
static uint64_t checksum(struct position at, uint64_t kind, const void *data, size_t size)
{
    return db_checksum(NUMBERS(at.shelf, at.number, at.place, at.ends, kind), data, size);
}

void shelf_put(struct db *db, struct position at, const struct piece *piece)
{
    sqlite3_stmt *insert = db_query(db, "REPLACE INTO pieces VALUES (?, ?, ?, ?, ?, ?, ?)",
                                    NUMBERS(at.shelf, at.number, at.place, at.ends, piece->kind,
                                            checksum(at, piece->kind, piece->data, piece->size)));
    if (insert)
        db_check(db, sqlite3_bind_blob64(insert, 7, piece->data, piece->size, SQLITE_STATIC));
    db_next(db, insert);
    db_progress(db);
}

size_t shelf_put_record(struct db *db, enum shelf shelf, uint64_t number,
                        const struct pieces *pieces)
{
    size_t bytes = 0;
    for (size_t i = 0; i < pieces->count; i++) {
        shelf_put(db, (struct position){shelf, number, i, i + 1 == pieces->count}, pieces->at[i]);
        bytes += pieces->at[i]->size;
    }
    return bytes;
}

void shelf_drop(struct db *db, struct span span)
{
    db_run(db, "DELETE FROM pieces WHERE shelf = ? AND number BETWEEN ? AND ?",
           NUMBERS(span.shelf, span.first, span.last));
}

uint64_t shelf_bytes(struct db *db, enum shelf shelf)
{
    return db_run(db, "SELECT sum(length(data)) FROM pieces WHERE shelf = ?", NUMBERS(shelf));
}

uint64_t shelf_last(struct db *db, enum shelf shelf)
{
    return db_run(db, "SELECT max(number) FROM pieces WHERE shelf = ?", NUMBERS(shelf));
}

static bool follows(struct position at, struct position before)
{
    return before.ends ? at.place == 0 : at.number == before.number && at.place == before.place + 1;
}

static struct piece *column_piece(sqlite3_stmt *row, uint64_t kind, int column)
{
    const void *data = sqlite3_column_blob(row, column);
    struct piece *piece =
        piece_new((enum piece_kind)kind, (size_t)sqlite3_column_bytes(row, column));
    if (piece->size > 0)
        memcpy(piece->data, data, piece->size);
    return piece;
}

uint64_t shelf_read(struct db *db, struct span span, shelf_reader *each, void *context)
{
    sqlite3_stmt *row = db_query(db,
                                 "SELECT number, place, ends, kind, checksum, data FROM pieces"
                                 " WHERE shelf = ? AND number BETWEEN ? AND ?"
                                 " ORDER BY number, place",
                                 NUMBERS(span.shelf, span.first, span.last));
    const char *name = record_names[span.shelf];
    struct position before = {.ends = true};
    uint64_t records = 0;
    while (db_next(db, row)) {
        struct position at = {span.shelf, db_column(row, 0), db_column(row, 1), db_column(row, 2)};
        const void *data = sqlite3_column_blob(row, 5);
        size_t size = (size_t)sqlite3_column_bytes(row, 5);
        if (db_column(row, 4) != checksum(at, db_column(row, 3), data, size)) {
            db_damaged(db, "%s %" PRIu64 " fails its checksum", name, at.number);
        } else if (!follows(at, before)) {
            db_damaged(db, "%s %" PRIu64 " lacks a piece", name,
                       before.ends ? at.number : before.number);
        } else if (each) {
            each(context, at.number, column_piece(row, db_column(row, 3), 5));
        }
        records += at.ends;
        before = at;
        db_progress(db);
    }
    if (!before.ends)
        db_damaged(db, "%s %" PRIu64 " lacks a piece", name, before.number);
    return records;
}

/* Each piece gets a query of its own, since a query that is still open may or may not see a
 * write. */
void shelf_rewrite(struct db *db, enum shelf shelf,
                   struct piece *(*change)(void *context, const struct piece *piece), void *context)
{
    for (struct position at = {.shelf = shelf};; at.place++) {
        sqlite3_stmt *row = db_query(db,
                                     "SELECT number, place, ends, kind, data FROM pieces"
                                     " WHERE shelf = ? AND (number, place) >= (?, ?)"
                                     " ORDER BY number, place LIMIT 1",
                                     NUMBERS(shelf, at.number, at.place));
        if (!db_next(db, row))
            return;
        at = (struct position){shelf, db_column(row, 0), db_column(row, 1), db_column(row, 2)};
        struct piece *old = column_piece(row, db_column(row, 3), 4),
                     *changed = change(context, old);
        sqlite3_reset(row);
        shelf_put(db, at, changed);
        piece_release(old);
        piece_release(changed);
    }
}

static void keep_piece(void *context, uint64_t number, struct piece *piece)
{
    (void)number;
    struct piece **only = context;
    piece_release(*only);
    *only = piece;
}

struct piece *shelf_get_only(struct db *db, enum shelf shelf)
{
    struct piece *piece = NULL;
    shelf_read(db, WHOLE(shelf), keep_piece, &piece);
    return piece;
}

void shelf_put_only(struct db *db, enum shelf shelf, const struct piece *piece)
{
    shelf_put(db, (struct position){shelf, .ends = true}, piece);
}

void shelf_put_message(struct db *db, enum shelf shelf, enum piece_kind kind, const void *message)
{
    struct piece *piece = piece_new(kind, protobuf_c_message_get_packed_size(message));
    protobuf_c_message_pack(message, piece->data);
    shelf_put_only(db, shelf, piece);
    piece_release(piece);
}

#include "daemon/store/receipt_rows.h"

#define FIRST_FORMAT 2 /* the first format that has the table */

#define ROW_NUMBERS(receipt, order)                                                                \
    (receipt)->key[0], (receipt)->key[1], (receipt)->body, (receipt)->fed, (receipt)->accepted,    \
        order

void receipt_rows_create(struct db *db)
{
    db_script(db, "CREATE TABLE receipts (key0 INTEGER, key1 INTEGER, body INTEGER, fed INTEGER,"
                  " accepted INTEGER, mark INTEGER, checksum INTEGER, refusals BLOB,"
                  " PRIMARY KEY (key0, key1)) WITHOUT ROWID");
}

void receipt_rows_put(struct db *db, const struct receipt_mark *mark)
{
    const struct receipt *receipt = &mark->receipt;
    if (mark->forget) {
        db_run(db, "DELETE FROM receipts WHERE key0 = ? AND key1 = ?",
               NUMBERS(receipt->key[0], receipt->key[1]));
        return;
    }
    struct arena arena = {0};
    Welford__Ack ack = WELFORD__ACK__INIT;
    ack.n_refusals = tally_encode(receipt->refusals, &arena, &ack.refusals);
    uint8_t *packed = arena_alloc(&arena, welford__ack__get_packed_size(&ack));
    size_t size = welford__ack__pack(&ack, packed);

    uint64_t order = ++db->state.marks;
    uint64_t checksum = db_checksum(NUMBERS(ROW_NUMBERS(receipt, order)), packed, size);
    sqlite3_stmt *put = db_query(db, "REPLACE INTO receipts VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                                 NUMBERS(ROW_NUMBERS(receipt, order), checksum));
    if (put)
        db_check(db, sqlite3_bind_blob64(put, 8, packed, size, SQLITE_TRANSIENT));
    db_next(db, put);
    arena_free(&arena);
}

static bool unpack_refusals(const void *packed, size_t size, struct tally **tally)
{
    if (size == 0)
        return true;
    Welford__Ack *ack = welford__ack__unpack(NULL, size, packed);
    bool is_sound = ack != NULL;
    for (size_t i = 0; is_sound && i < ack->n_refusals; i++) {
        const Welford__Refusal *refusal = ack->refusals[i];
        struct error error;
        error_format(&error, refusal->reason, "%s", refusal->message);
        if ((is_sound = (unsigned)refusal->reason < REASON_COUNT))
            tally_add(tally, &error, refusal->count);
    }
    message_free(ack);
    return is_sound;
}

void receipt_rows_read(struct db *db, void (*each)(void *, const struct receipt *), void *context)
{
    if (db_run(db, "PRAGMA user_version", NO_NUMBERS) < FIRST_FORMAT)
        return;
    sqlite3_stmt *row = db_query(db,
                                 "SELECT key0, key1, body, fed, accepted, mark, checksum, refusals"
                                 " FROM receipts ORDER BY mark",
                                 NO_NUMBERS);
    while (db_next(db, row)) {
        struct receipt receipt = {.key = {db_column(row, 0), db_column(row, 1)},
                                  .body = db_column(row, 2),
                                  .fed = db_column(row, 3),
                                  .accepted = db_column(row, 4)};
        const void *packed = sqlite3_column_blob(row, 7);
        size_t size = (size_t)sqlite3_column_bytes(row, 7);
        if (db_column(row, 6) !=
            db_checksum(NUMBERS(ROW_NUMBERS(&receipt, db_column(row, 5))), packed, size))
            db_damaged(db, "a receipt fails its checksum");
        else if (!unpack_refusals(packed, size, &receipt.refusals))
            db_damaged(db, "a receipt's refusals cannot be read");
        else if (each)
            each(context, &receipt);
        tally_free(receipt.refusals);
    }
}

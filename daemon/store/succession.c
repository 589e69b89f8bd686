#include "daemon/store/succession.h"

#include "daemon/base/log.h"
#include "daemon/store/migrate.h"
#include "daemon/store/shelf.h"

struct predecessor predecessor_open(const char *folder, struct owner owner)
{
    struct predecessor old = {0};
    struct error error;
    if (!store_file_exists(folder))
        return old;
    if (!(old.db = store_file_open(folder, owner, &old.report, &error))) {
        log_warning("no samples are carried into the restored cluster: %s", error.text);
        return (struct predecessor){0};
    }
    /* A node migrates its store before it takes a sample, so this one has none that are new. */
    if (migrate_is_due(old.db))
        predecessor_close(&old);
    return old;
}

void predecessor_close(struct predecessor *old)
{
    if (old->db)
        store_file_close(old->db);
    message_free(old->report);
    *old = (struct predecessor){0};
}

/* A row's checksum covers nothing outside the row, so it holds in any store. */
static void copy_rows(struct db *from, sqlite3_stmt *row, struct db *to, const char *insert)
{
    while (db_next(from, row)) {
        sqlite3_stmt *put = db_query(to, insert, NO_NUMBERS);
        for (int i = 0; put && i < sqlite3_column_count(row); i++)
            db_check(to, sqlite3_bind_value(put, i + 1, sqlite3_column_value(row, i)));
        db_next(to, put);
    }
}

/* The trimmed deltas are in the backup, or were given up by the restore. An empty record stands for
 * them all, or a job would report those above the watermark as a loss. */
static void stand_in_for_trimmed(struct db *db, uint64_t trimmed)
{
    struct piece *head = piece_pack(PIECE_MERGED, &(Piece__Merged)PIECE__MERGED__INIT);
    shelf_put(db, (struct position){SHELF_JOURNAL, trimmed, .ends = true}, head);
    piece_release(head);
}

bool predecessor_hand_over(const struct predecessor *old, struct db *db,
                           Piece__Settlement *settlement, struct error *error)
{
    struct db *from = old->db;
    copy_rows(from,
              db_query(from, "SELECT * FROM pieces WHERE shelf IN (?, ?)",
                       NUMBERS(SHELF_JOURNAL, SHELF_READINGS)),
              db, "INSERT INTO pieces VALUES (?, ?, ?, ?, ?, ?, ?)");
    copy_rows(from, db_query(from, "SELECT * FROM streams", NO_NUMBERS), db,
              "INSERT INTO streams VALUES (?, ?, ?, ?, ?)");
    copy_rows(from, db_query(from, "SELECT * FROM receipts", NO_NUMBERS), db,
              "INSERT INTO receipts VALUES (?, ?, ?, ?, ?, ?, ?, ?)");
    if (from->state.trimmed > 0)
        stand_in_for_trimmed(db, from->state.trimmed);
    db->state.last = from->state.last;
    db->state.marks = from->state.marks;
    if (old->report->settlement) {
        settlement->n_incarnations = old->report->settlement->n_incarnations;
        settlement->incarnations = old->report->settlement->incarnations;
    }
    return db_finish(from, error);
}

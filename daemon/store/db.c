#include "daemon/store/db.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "daemon/store/files.h"
#include "daemon/store/mark.h"

#define PROGRESS_STEPS 64 /* steps of SQLite's virtual machine between calls: a few rows */

#define STATE_NUMBERS(state)                                                                       \
    (state)->next_generation, (state)->trimmed, (state)->last, (state)->checkpoint,                \
        (state)->stored_epoch, (state)->logged, (state)->marks

uint64_t db_checksum(struct numbers numbers, const void *data, size_t size)
{
    uint64_t checksum = 0;
    for (size_t i = 0; i < numbers.count; i++) {
        uint64_t bytes = htole64(numbers.at[i]);
        checksum = XXH3_64bits_withSeed(&bytes, sizeof bytes, checksum);
    }
    return size > 0 ? XXH3_64bits_withSeed(data, size, checksum) : checksum;
}

static int report_progress(void *db)
{
    db_progress(db);
    return 0;
}

void db_connect(struct db *db, const char *name, int flags)
{
    errno = 0;
    if (db_check(db, sqlite3_open_v2(name, &db->sqlite, flags | SQLITE_OPEN_NOMUTEX, NULL)))
        sqlite3_progress_handler(db->sqlite, PROGRESS_STEPS, report_progress, db);
}

void db_disconnect(struct db *db)
{
    for (size_t i = 0; i < db->statements.count; i++)
        sqlite3_finalize(db->statements.at[i].prepared);
    vec_free(&db->statements);
    sqlite3_close(db->sqlite);
    db->sqlite = NULL;
}

/* Returns the errno of a system call that failed inside SQLite, or 0. SQLite does not record it,
 * but leaves the thread's errno as it was. A file that does not exist and a lock that another
 * process holds are not failures. */
static int system_failure(int code)
{
    if (code == SQLITE_IOERR || code == SQLITE_CANTOPEN)
        return errno;
    bool is_held = errno == EAGAIN || errno == EACCES || errno == EINTR;
    return is_held || errno == ENOENT || code == SQLITE_FULL ? 0 : errno;
}

static bool is_about_a_lock(const struct db *db, int code)
{
    int extended = sqlite3_extended_errcode(db->sqlite);
    return code == SQLITE_BUSY || extended == SQLITE_IOERR_LOCK || extended == SQLITE_IOERR_RDLOCK;
}

/* SQLite's code alone would blame a sound store: it reports a read that failed as corruption, and a
 * file system without locks as busy. */
bool db_check(struct db *db, int code)
{
    if (db->code || code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE)
        return !db->code;
    int cause = system_failure(code);
    if (cause == 0)
        db_fail(db, code, "%s",
                code == SQLITE_ERROR ? sqlite3_errmsg(db->sqlite) : sqlite3_errstr(code));
    else if (is_about_a_lock(db, code))
        db_fail(db, SQLITE_IOERR,
                "its file system gives no lock: %s. Mount it with locks, or use another "
                "--state-dir",
                strerror(cause));
    else
        db_fail(db, SQLITE_IOERR, "%s: %s",
                sqlite3_errstr(code == SQLITE_CANTOPEN ? code : SQLITE_IOERR), strerror(cause));
    return false;
}

void db_fail(struct db *db, int code, const char *format, ...)
{
    if (db->code)
        return;
    db->code = code;
    db->error.reason = REASON(FAILED);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(db->error.text, sizeof db->error.text, format, arguments);
    va_end(arguments);
}

void db_script(struct db *db, const char *sql)
{
    errno = 0;
    if (!db->code)
        db_check(db, sqlite3_exec(db->sqlite, sql, NULL, NULL, NULL));
}

static sqlite3_stmt *prepare(struct db *db, const char *sql)
{
    for (size_t i = 0; i < db->statements.count; i++)
        if (db->statements.at[i].sql == sql)
            return db->statements.at[i].prepared;
    sqlite3_stmt *prepared;
    errno = 0;
    if (!db_check(db, sqlite3_prepare_v2(db->sqlite, sql, -1, &prepared, NULL)))
        return NULL;
    vec_push(&db->statements, (struct db_statement){sql, prepared});
    return prepared;
}

sqlite3_stmt *db_query(struct db *db, const char *sql, struct numbers parameters)
{
    sqlite3_stmt *query = db->code ? NULL : prepare(db, sql);
    for (size_t i = 0; query && i < parameters.count; i++)
        db_check(db, sqlite3_bind_int64(query, (int)i + 1, (int64_t)parameters.at[i]));
    return query;
}

bool db_next(struct db *db, sqlite3_stmt *query)
{
    if (!db->code) {
        errno = 0;
        int code = sqlite3_step(query);
        if (code == SQLITE_ROW)
            return true;
        db_check(db, code);
    }
    sqlite3_reset(query);
    return false;
}

uint64_t db_run(struct db *db, const char *sql, struct numbers parameters)
{
    uint64_t value = 0;
    for (sqlite3_stmt *query = db_query(db, sql, parameters); db_next(db, query);)
        value = db_column(query, 0);
    return value;
}

void db_read_state(struct db *db)
{
    sqlite3_stmt *row =
        db_query(db,
                 "SELECT next_generation, trimmed, last, checkpoint, kept, logged, marks, checksum"
                 " FROM state",
                 NO_NUMBERS);
    bool intact = false;
    while (db_next(db, row)) {
        db->state = (struct db_state){db_column(row, 0), db_column(row, 1), db_column(row, 2),
                                      db_column(row, 3), db_column(row, 4), db_column(row, 5),
                                      db_column(row, 6)};
        intact = db_column(row, 7) == db_checksum(NUMBERS(STATE_NUMBERS(&db->state)), NULL, 0);
    }
    if (!intact)
        db_damaged(db, "its state fails its checksum");
}

void db_write_state(struct db *db)
{
    uint64_t checksum = db_checksum(NUMBERS(STATE_NUMBERS(&db->state)), NULL, 0);
    db_run(db,
           "UPDATE state SET next_generation = ?, trimmed = ?, last = ?, checkpoint = ?, kept = ?,"
           " logged = ?, marks = ?, checksum = ?",
           NUMBERS(STATE_NUMBERS(&db->state), checksum));
}

void db_begin(struct db *db)
{
    files_check(db);
    files_expect_write(db, FILE_WAL);
    db->has_begun = true;
    db_run(db, "BEGIN IMMEDIATE", NO_NUMBERS);
    db_read_state(db);
}

bool db_commit(struct db *db, struct error *error)
{
    db->state.marks++;
    db_write_state(db);
    db_run(db, "COMMIT", NO_NUMBERS);
    mark_write(db);
    files_check(db);
    return db_finish(db, error);
}

bool db_finish(struct db *db, struct error *error)
{
    if (!db->code)
        return true;
    if (!sqlite3_get_autocommit(db->sqlite))
        sqlite3_exec(db->sqlite, "ROLLBACK", NULL, NULL, NULL);
    db->code = 0;
    *error = db->error;
    return error_wrap(error, "store %s", db->folder);
}

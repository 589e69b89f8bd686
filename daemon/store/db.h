/* One store's SQLite file: its statements and transactions. docs/store-format.md has the tables.
 * One thread at a time uses a db: the one that opens it, and after store_start the store's thread.
 *
 * A failure sticks: from then on every call does nothing, until db_commit or db_finish reports it.
 * A commit that reports failure may still have reached the disk, so every transaction must be one
 * that can be repeated. */
#pragma once

#include <sqlite3.h>

#include "daemon/base/alloc.h"
#include "proto/error.h"
#include "proto/text.h"

#define DB_PAGE_BYTES 8192

/* The one row of the table `state`. */
struct db_state {
    uint64_t next_generation;
    uint64_t trimmed, last; /* the journal holds the deltas above `trimmed`, up to `last` */
    uint64_t checkpoint;    /* the number of the current checkpoint, or 0 for none */
    uint64_t stored_epoch;  /* the newest epoch in the checkpoint and log; the column `kept` */
    uint64_t logged;        /* how many epochs the log has */
    uint64_t marks;         /* rises with each commit, and each stream or receipt written */
};

struct db_statement {
    const char *sql;
    sqlite3_stmt *prepared;
};

enum db_file_kind {
    FILE_MAIN,
    FILE_WAL,
    FILE_MARK,
    FILE_COUNT
};

struct db_file {
    char *path;
    int descriptor;  /* -1 if it does not exist */
    uint64_t digest; /* of the file as the store left it; 0 until the next check has taken it */
};

struct db {
    sqlite3 *sqlite;
    char *folder;
    struct db_file files[FILE_COUNT];
    uint64_t id;
    /* The cluster may still refuse a store that has begun no transaction, so until then nothing may
     * change it: neither tidying, nor closing, which empties a write-ahead log that was found. */
    bool has_begun, found_wal;
    struct db_state state; /* db_begin reads it, and db_commit writes it */
    VEC(struct db_statement) statements;

    int code; /* SQLite's result code for the failure that stuck, or 0 */
    struct error error;

    /* Called often during long work, if set. */
    void (*progress)(void *context);
    void *progress_context;

    /* Only space.c uses these. */
    int wal_pages;
    uint64_t idle_pages; /* the fewest free pages since `idle_since_us` */
    uint64_t surplus_pages;
    int64_t idle_since_us;
};

/* Integers for a statement's first parameters, or for a checksum. */
struct numbers {
    const uint64_t *at;
    size_t count;
};

#define NUMBERS(...)                                                                               \
    ((struct numbers){(const uint64_t[]){__VA_ARGS__},                                             \
                      sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t)})
#define NO_NUMBERS ((struct numbers){0})

uint64_t db_checksum(struct numbers numbers, const void *data, size_t size);

/* Opens the database. `name` is a path, or a URI if `flags` say so. Call db_disconnect after any
 * outcome. */
void db_connect(struct db *db, const char *name, int flags);
void db_disconnect(struct db *db);

/* Records SQLite's result `code` as the db's failure, unless it means success. Returns whether
 * nothing has failed. The cause is taken from errno, so clear that before a call of SQLite's that
 * may touch a file. */
bool db_check(struct db *db, int code);
void db_fail(struct db *db, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#define db_damaged(db, ...) db_fail(db, SQLITE_CORRUPT, __VA_ARGS__)

/* Runs one or more statements, without keeping them prepared. */
void db_script(struct db *db, const char *sql);

/* Binds the parameters of a statement. `sql` must be a literal, since its address finds the
 * statement that was prepared before. Returns NULL after a failure, which db_next accepts. */
sqlite3_stmt *db_query(struct db *db, const char *sql, struct numbers parameters);
/* Steps to the next row. At the end or after a failure, it resets the query and returns false. */
bool db_next(struct db *db, sqlite3_stmt *query);

static inline uint64_t db_column(sqlite3_stmt *query, int column)
{
    return (uint64_t)sqlite3_column_int64(query, column);
}

/* Runs `sql` to its end. Returns the first column of its last row, or 0. */
uint64_t db_run(struct db *db, const char *sql, struct numbers parameters);

void db_read_state(struct db *db);
void db_write_state(struct db *db);

/* A commit succeeds only if it is synced, its mark is written and the files are still in place. */
void db_begin(struct db *db);
bool db_commit(struct db *db, struct error *error);

/* Ends work outside a transaction, or rolls one back: reports the failure, and clears it. */
bool db_finish(struct db *db, struct error *error);

static inline void db_progress(const struct db *db)
{
    if (db->progress)
        db->progress(db->progress_context);
}

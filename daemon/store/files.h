/* The files of a store, and the checks that nothing else changes them while it is open. Writes to a
 * file that was deleted or replaced would succeed, and be lost. A failed check fails the db. */
#pragma once

#include "daemon/store/db.h"

#define STORE_FILE "store.db"
#define WAL_FILE STORE_FILE "-wal"
#define MARK_FILE "commit-mark"
#define ARCHIVE_FOLDER "archive"

/* Returns `folder`/`name`, which the caller frees. */
char *path_join(const char *folder, const char *name);

/* An archive's file is named by its digest. The first returns its path in `folder`, which the
 * caller frees. The second returns 0 for any other name. */
char *archive_file_path(const char *folder, uint64_t digest);
uint64_t archive_file_digest(const char *name);

/* Sets the paths from db->folder. */
void files_init(struct db *db);

/* Opens those of the files that exist. Call it once SQLite has the lock. */
void files_open(struct db *db);

/* Call it only after db_disconnect, since closing any descriptor of a file drops the process's lock
 * on it. */
void files_close(struct db *db);

/* Checks that no file was cut or overwritten. Returns whether nothing has failed. */
bool files_check_contents(struct db *db);

/* Checks the contents, and also that each name still leads to the file that is open. */
void files_check(struct db *db);

/* The store is about to write that file, so the next check accepts what it finds there. */
void files_expect_write(struct db *db, enum db_file_kind kind);

/* Keeps a store's files small: empties SQLite's write-ahead log into the main file, and gives back
 * free pages that have stayed unused. Tidying is optional, so a failure is not reported, and the
 * work is tried again later. */
#pragma once

#include "daemon/store/db.h"

void space_init(struct db *db);

/* Does a slice of the tidying that is due, and returns whether more is. With nothing due it writes
 * nothing. */
bool space_tidy(struct db *db, int64_t now_us);

/* Puts off giving back free pages. Call it while a checkpoint is being written or soon will be,
 * since that will reuse them. */
void space_keep_free_pages(struct db *db, int64_t now_us);

/* Frees what space it can after a failed write: lets the next write reuse the write-ahead log, and
 * gives back free pages. */
void space_reclaim(struct db *db);

/* Once this has succeeded, every commit so far is synced in the main file. */
bool space_empty_wal(struct db *db, struct error *error);

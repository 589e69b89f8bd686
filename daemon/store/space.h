/* Keeps a store's files small: empties SQLite's write-ahead log into the main file, and gives back
 * free pages that have stayed unused. Tidying is optional, so a failure is only tried again. */
#pragma once

#include "daemon/store/db.h"

void room_init(struct db *db);

/* Does a slice of what is due. Returns whether more is. With nothing due it writes nothing. */
bool room_tidy(struct db *db, int64_t now_us);

/* While a checkpoint is written or soon will be: it takes free pages as they are. */
void room_keep_free_pages(struct db *db, int64_t now_us);

/* For a full disk: lets the next write reuse the write-ahead log, and gives back free pages. */
void room_make(struct db *db);

/* Once this has succeeded, every commit so far is synced in the main file. */
bool room_empty_wal(struct db *db, struct error *error);

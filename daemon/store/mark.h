/* The commit mark: a small file beside the database that says how far the database has come.
 *
 * SQLite takes damage in its write-ahead log for the end of an interrupted write, and opens the
 * database without the commits that follow. The mark is written after a commit is synced and before
 * it is acknowledged. So it can lag the database but never lead it, and a database that is behind
 * its mark has lost commits. The mark is not synced: a power cut can only make it lag. */
#pragma once

#include "daemon/store/db.h"

/* Writes the mark of the new store `id`, which has no commit yet. */
bool mark_create(const char *folder, uint64_t id, struct error *error);

/* Fails `db` as damaged if it is behind its mark. Returns false if the mark is missing or torn, so
 * that nothing is known. */
bool mark_check(struct db *db);

/* Records the commit that has just been synced. Makes the file if it is missing. */
void mark_write(struct db *db);

/* What every store holds: its own numbered deltas, and how far each client stream has got. */
#pragma once

#include "daemon/intake/seal.h"
#include "daemon/store/shelf.h"

/* In a transaction. `number` is the seal's delta, or 0 if it has no series. Returns the bytes that
 * the journal grew by. */
size_t journal_add(struct db *db, const struct seal *seal, uint64_t number);

/* In a transaction. `pieces`, which open with a Merged, replace the deltas up to `number` that they
 * stand for, unless those are trimmed by now. */
void journal_merge(struct db *db, uint64_t number, const struct pieces *pieces);

/* In a transaction. Drops the deltas up to `number`. */
void journal_trim(struct db *db, uint64_t number);

/* Both check what they read, and `each` may be NULL. The first gives only Parts. Streams come
 * oldest first. */
void journal_read(struct db *db, uint64_t above, shelf_reader *each, void *context);
void journal_read_streams(struct db *db, void (*each)(void *, const struct stream_mark *),
                          void *context);

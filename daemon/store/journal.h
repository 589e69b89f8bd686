/* The journal, which every store has: its node's numbered deltas, and how far each client's stream
 * has got. Call the functions that write inside a transaction. */
#pragma once

#include "daemon/intake/seal.h"
#include "daemon/store/shelf.h"

/* Writes a seal's series as the delta `number`, with its streams' positions and its receipts.
 * `number` is 0 if it has no series. Returns the bytes that the journal grew by. */
size_t journal_add(struct db *db, const struct seal *seal, uint64_t number);

/* Replaces some deltas with `pieces`, which open with a Merged: those above its `after`, up to
 * `number`. Does nothing if any of them has been trimmed by now. */
void journal_merge(struct db *db, uint64_t number, const struct pieces *pieces);

/* Drops the deltas up to `number`. */
void journal_trim(struct db *db, uint64_t number);

/* Checks the deltas numbered above `above`, and gives their Parts to `each` if that is set. */
void journal_read(struct db *db, uint64_t above, shelf_reader *each, void *context);
/* Checks the streams, and gives them to `each` if that is set, in the order of their last
 * commits. */
void journal_read_streams(struct db *db, void (*each)(void *, const struct stream_mark *),
                          void *context);

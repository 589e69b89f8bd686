/* The table `receipts`: how far each HTTP push with an Idempotency-Key has got. */
#pragma once

#include "daemon/intake/seal.h"
#include "daemon/store/db.h"

/* Call these two inside a transaction. A mark with `forget` set deletes its receipt. */
void receipt_rows_create(struct db *db);
void receipt_rows_put(struct db *db, const struct receipt_mark *mark);

/* Checks the receipts, and gives them to `each` if that is set, in the order of their last commits.
 * A receipt is valid only during that call. */
void receipt_rows_read(struct db *db, void (*each)(void *, const struct receipt *), void *context);

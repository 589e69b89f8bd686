/* The table `receipts`: how far each HTTP push with an Idempotency-Key has got. */
#pragma once

#include "daemon/intake/seal.h"
#include "daemon/store/db.h"

/* Both in a transaction. */
void receipt_rows_create(struct db *db);
void receipt_rows_put(struct db *db, const struct receipt_mark *mark);

/* Checks what it reads, and `each` may be NULL. The oldest comes first. */
void receipt_rows_read(struct db *db, void (*each)(void *, const struct receipt *), void *context);

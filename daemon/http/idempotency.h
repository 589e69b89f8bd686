/* A push's Idempotency-Key: reads the header, and holds the key's receipt for one try. */
#pragma once

#include "daemon/http/exchange.h"
#include "daemon/intake/receipts.h"

#define IDEMPOTENCY_KEY_MAX_BYTES 255

/* The node's receipts. A push may be tried again on another worker, so the workers share them. */
struct shared_receipts {
    pthread_mutex_t lock;
    struct receipts receipts;
    int64_t warn_ms; /* no warning about them is logged before then */
};

/* HTTP's hooks in the table of protocols. */
bool idempotency_open(struct service *service, struct error *error);
void idempotency_close(struct service *service);
void idempotency_committed(struct worker *worker, const struct seal *seal);

/* One try of a push. It is all zero if the push has no key, and idempotency_mark and
 * idempotency_release then do nothing. */
struct idempotency {
    bool has_key;
    struct receipt_entry *entry; /* NULL until it is held */
};

/* Sets the receipt's key, if the request has one. Fails for a header that is not a key. */
bool idempotency_read(struct idempotency *idempotency, const struct exchange *exchange,
                      struct receipt *receipt, struct error *error);

void idempotency_digest_body(struct receipt *receipt, struct text body);

/* Calls receipts_take under the lock. With `can_commit`, it first forgets the keys that are due. */
enum receipt_outcome idempotency_take(struct idempotency *idempotency, struct worker *worker,
                                      struct receipt *receipt, bool can_commit);

/* Call it after each slice that is fed, so that one seal has both the samples and the receipt. */
void idempotency_mark(struct idempotency *idempotency, struct worker *worker,
                      const struct receipt *receipt);

void idempotency_release(struct idempotency *idempotency, struct worker *worker);

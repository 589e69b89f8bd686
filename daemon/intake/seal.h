/* A seal is a worker's delta once it is closed, with the marks that must be committed with it. It
 * goes to the store's thread, which commits it whole. Then the tree takes its series, and the
 * worker takes it back to acknowledge its batches. */
#pragma once

#include "daemon/intake/changes.h"
#include "daemon/intake/feed_marks.h"
#include "daemon/intake/receipt.h"

struct receipt_entry;
struct session;

/* How far a stream has got. It is committed in the same transaction as the samples. */
struct stream_mark {
    uint64_t stream, batch, refused; /* its id, its last batch, and its refused samples so far */
    bool forget;                     /* the store must delete the stream's record */

    /* These are for the worker, which acknowledges the batches. They are not stored. */
    struct session *session;
    struct tally *refusals;
};

/* How far an HTTP push with an Idempotency-Key has got. It too is committed with the samples. */
struct receipt_mark {
    struct receipt receipt;
    bool forget;                 /* the store must delete the receipt */
    struct receipt_entry *entry; /* for the worker; it is not stored */
};

struct seal {
    unsigned worker;
    uint64_t sequence; /* its number among this worker's seals */
    struct changes changes;
    VEC(struct stream_mark) marks;
    VEC(struct receipt_mark) receipts;
    struct feed_marks feed_marks;
};

/* Does nothing for NULL. */
void seal_free(struct seal *seal);

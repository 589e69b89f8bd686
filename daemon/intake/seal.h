/* A worker's sealed delta. It goes to the store's thread, which commits it whole; then the tree
 * takes its series, and the worker takes it back to acknowledge its batches. */
#pragma once

#include "daemon/intake/changes.h"
#include "daemon/intake/receipt.h"

struct receipt_entry;
struct session;

/* How far a stream has got. It is committed in the same transaction as the samples. */
struct stream_mark {
    uint64_t stream, batch, refused;
    bool forget;

    /* The worker's own. */
    struct session *session;
    struct tally *refusals;
};

/* The same for an HTTP push that can be sent again. */
struct receipt_mark {
    struct receipt receipt;
    bool forget;
    struct receipt_entry *entry; /* the worker's own */
};

struct seal {
    unsigned worker;
    uint64_t sequence; /* among this worker's seals */
    struct changes changes;
    VEC(struct stream_mark) marks;
    VEC(struct receipt_mark) receipts;
};

/* Does nothing for NULL. */
void seal_free(struct seal *seal);

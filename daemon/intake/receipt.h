/* A receipt records how far an HTTP push with an Idempotency-Key has got, and what its answer
 * says. */
#pragma once

#include "daemon/intake/tally.h"

struct receipt {
    uint64_t key[2]; /* a digest of the Idempotency-Key */
    uint64_t body;   /* a digest of the whole body */
    uint64_t fed;    /* how many bytes of the body are counted */
    uint64_t accepted;
    struct tally *refusals; /* owned; NULL for none */
};

static inline struct receipt receipt_copy(const struct receipt *receipt)
{
    struct receipt copy = *receipt;
    copy.refusals = NULL;
    tally_merge(&copy.refusals, receipt->refusals);
    return copy;
}

/* How a protocol reads a body that is pushed over HTTP. push.c does all the rest: the token, the
 * bounds, the Idempotency-Key, the wait for the commit and the answer.
 *
 * The body has arrived whole before any of it is decoded. It is then decoded a slice in each turn
 * of the worker's loop, so that a large one holds up no other client. */
#pragma once

#include "daemon/server/backfill.h"

struct decoder {
    const char *path;     /* where it is posted: "/v1/push" */
    const char *contents; /* what the body holds, as messages write it: "StatsD lines" */
    size_t padding;       /* `decode` may read this many bytes past the end of a slice */

    /* The next slice: the whole records from the byte `from` on, up to the first that ends past
     * `size` bytes. It may start after `from`, to skip what is no record. */
    struct text (*slice)(struct text body, size_t from, size_t size);
    /* How many records there are in what a drain left no time for. */
    uint64_t (*count)(struct text rest);
    /* For a protocol with timestamps, so that a backfill can be slowed. */
    dated_test *has_dated;
    /* Adds the slice's samples to the worker's intake, and its bad records to the intake's
     * `refusals`. It calls neither worker_set_time nor worker_took_samples: push.c does, and counts
     * what was added. Few decoders need the last two arguments: the sender's address, and whether
     * the sender will send the body again after a crash. */
    void (*decode)(struct worker *worker, struct text slice, const char *sender,
                   bool is_repeatable);
};

/* `slice` and `count` for a body of lines. A byte order mark at its start is skipped, and only its
 * last slice can end without a newline. */
struct text decoder_slice_lines(struct text body, size_t from, size_t size);
uint64_t decoder_count_lines(struct text rest);

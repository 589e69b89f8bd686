/* How a protocol reads a body that is pushed over HTTP. push.c does all the rest: the token, gzip,
 * the bounds, the Idempotency-Key, the wait for the commit and the answer.
 *
 * The body has arrived whole before any of it is decoded. It is then decoded a slice in each turn
 * of the worker's loop, so that a large one holds up no other client. */
#pragma once

#include "daemon/intake/receipt.h"
#include "daemon/server/worker.h"

struct exchange;

/* One push, as its decoder sees it. */
struct decoding {
    struct worker *worker;
    struct text body;   /* unpacked; empty in `open`, `answer` and `fail` */
    const char *sender; /* its address */
    bool is_repeatable; /* the sender sends the body again after a crash */
    void *state;        /* the decoder's own, all zero at first */
};

struct decoder {
    const char *path;     /* where it is posted: "/v1/push" */
    const char *contents; /* what the body holds, as messages write it: "StatsD lines" */
    size_t padding;       /* `decode` may read this many bytes past the end of a slice */
    size_t state_size;

    /* Optional: reads the request's parameters and headers, and may call exchange_fail. By default
     * any parameter is refused. */
    void (*open)(struct exchange *exchange, struct decoding *decoding);
    /* The next slice: the whole records from the byte `from` on, up to the first that ends past
     * `size` bytes. It may start after `from`, to skip what is no record, and may be empty. A retry
     * with an Idempotency-Key can begin at the end of any slice. */
    struct text (*slice)(struct decoding *decoding, size_t from, size_t size);
    /* How many records there are in what a drain left no time for. */
    uint64_t (*count)(struct decoding *decoding, struct text rest);
    /* For a protocol with timestamps, so that a backfill can be slowed: whether a slice, or the
     * whole body, has a sample that is dated before that time. */
    bool (*has_dated)(struct decoding *decoding, struct text part, double unix_seconds);
    /* Adds the slice's samples to the worker's intake or its feed, and its bad records to the
     * intake's `refusals`. It calls neither worker_begin_feed nor worker_took_samples:
     * push.c does, and counts what was added. */
    void (*decode)(struct decoding *decoding, struct text slice);
    /* Optional: writes the answer to a push that is committed, and returns its status. By default
     * it is JSON with the counts. The receipt's `accepted` includes baselines and repeats. */
    unsigned (*answer)(struct exchange *exchange, struct decoding *decoding,
                       const struct receipt *receipt);
    /* Optional: writes the body for any other outcome, in place of the JSON error. It can be called
     * before `open`. */
    void (*fail)(struct exchange *exchange, const struct error *error);
    /* Optional: releases what its state holds. */
    void (*close)(struct decoding *decoding);
};

/* `slice` and `count` for a body of lines. A byte order mark at its start is skipped, and only its
 * last slice can end without a newline. */
struct text decoder_slice_lines(struct decoding *decoding, size_t from, size_t size);
uint64_t decoder_count_lines(struct decoding *decoding, struct text rest);

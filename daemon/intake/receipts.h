/* The receipts that a node remembers, so that a push can be sent again and counts once.
 *
 * A receipt goes to the disk as a mark in the seal that has its samples, like a stream's position.
 * It is held by one try of the push at a time, and then by that try's marks until they are
 * committed. So the next try starts from what is on the disk, and two workers' seals never race to
 * write one receipt.
 *
 * All workers share the table. The caller keeps two calls from overlapping. */
#pragma once

#include <sys/queue.h>

#include "daemon/intake/intake.h"

#define RECEIPTS_MAX 100000
#define RECEIPTS_MAX_REFUSAL_BYTES (32u << 20)
#define RECEIPT_KEEP_MS (INT64_C(24) * 3600 * 1000)
/* A sender may still be trying a push that is this recent. */
#define RECEIPT_RECENT_MS (INT64_C(10) * 60 * 1000)

struct receipts {
    void *by_key;
    /* The entries that no try and no mark holds, the oldest first. */
    TAILQ_HEAD(, receipt_entry) idle;
    size_t idle_count, idle_refusal_bytes;
};

enum receipt_outcome {
    RECEIPT_NEW,
    RECEIPT_KNOWN,
    RECEIPT_BUSY,       /* another try, or its uncommitted marks, holds it: ask again later */
    RECEIPT_OTHER_BODY, /* the key was used for another push */
};

void receipts_init(struct receipts *receipts);
void receipts_free(struct receipts *receipts);

/* Adds a receipt that was read from the store. Its age counts from `now_ms`. */
void receipts_restore(struct receipts *receipts, const struct receipt *receipt, int64_t now_ms);

/* Begins a try of a push. The caller fills only `key` and `body` in `receipt`. If the outcome is
 * RECEIPT_NEW or RECEIPT_KNOWN, the try holds `entry` until receipts_release, and `receipt` says
 * where in the body to go on. */
enum receipt_outcome receipts_take(struct receipts *receipts, struct receipt *receipt,
                                   struct receipt_entry **entry);

/* Puts the receipt in the intake's next seal. Call it after adding samples, before any seal. */
void receipt_mark(struct receipt_entry *entry, const struct receipt *receipt,
                  struct intake *intake);

/* Ends a try's hold on the entry. A new receipt that was never marked is forgotten. */
void receipts_release(struct receipts *receipts, struct receipt_entry *entry, int64_t now_ms);

/* Call for each receipt's mark of a committed seal. */
void receipts_committed(struct receipts *receipts, const struct receipt_mark *mark, int64_t now_ms);

/* Forgets, with the intake's next seal, the receipts that are too old or past a bound. Returns
 * whether a recent one was among them. */
bool receipts_expire(struct receipts *receipts, struct intake *intake, int64_t now_ms);

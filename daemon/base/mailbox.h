/* The one way that threads hand each other work: a queue of letters, all of one type.
 *
 * Any thread may post, and one thread, the owner, takes. Letters arrive in the order posted. A
 * letter is copied in, and whatever it points to then belongs to the mailbox until it is taken. */
#pragma once

#include <stdbool.h>

#include "daemon/base/alloc.h"
#include "daemon/base/system.h"

#define MAILBOX_MAX_BYTES (32u << 20)

struct mailbox {
    size_t letter_size;
    void (*discard)(void *letter); /* frees what a letter that nobody took points to */

    pthread_mutex_t lock;
    pthread_cond_t arrived, emptied;
    struct letter_list {
        char *at;
        size_t count, capacity; /* in bytes */
    } posted, taken;
    size_t held_bytes; /* the memory that the posted letters point to */
    bool is_closed;
};

void mailbox_init(struct mailbox *mailbox, size_t letter_size, void (*discard)(void *letter));

/* A letter that holds `bytes` of memory waits while the posted ones hold over MAILBOX_MAX_BYTES,
 * which slows the sender to the owner's pace. With 0 it never waits, and the sender must bound the
 * number of its letters itself. */
void mailbox_post(struct mailbox *mailbox, void *letter, size_t bytes);

/* Returns once there is a letter, or at the deadline on the monotonic clock. An owner
 * that runs an event loop does not call it: its senders wake the loop. */
void mailbox_wait(struct mailbox *mailbox, int64_t deadline_us);

/* Takes all the letters, as an array that is valid until the next call. What they point to is then
 * the caller's. */
void *mailbox_take(struct mailbox *mailbox, size_t *count);

/* Discards every letter that is posted from now on, so that no sender waits for an owner that has
 * ended. */
void mailbox_close(struct mailbox *mailbox);

/* Discards the letters that are left. No thread may post any more. */
void mailbox_free(struct mailbox *mailbox);

/* The mail of the cluster's thread: what other threads have for its node. */
#pragma once

#include "daemon/base/system.h"
#include "daemon/intake/changes.h"

enum letter_kind {
    LETTER_DELTA,    /* `changes` are the delta `number` */
    LETTER_REPLAYED, /* `piece` is a Part of the delta `number` of `store` */
    LETTER_LOADED,   /* `piece` */
    LETTER_BARRIER,
    LETTER_STORED,
    LETTER_COMPACTED,
    LETTER_FRESH,   /* the ticket `number` */
    LETTER_COMMAND, /* the encoded `request`, with the command_id `number` */
    LETTER_DRAIN,
};

/* It owns what it points to. */
struct letter {
    enum letter_kind kind;
    size_t store;
    uint64_t number;
    struct changes changes;
    struct piece *piece;
    ProtobufCBinaryData request;
};

struct letters {
    struct letter *at;
    size_t count, capacity;
};

struct inbox {
    pthread_mutex_t lock;
    pthread_cond_t arrived, emptied;
    struct letters letters;
    size_t bytes;
    uint64_t ticket;
    bool closed;
};

void inbox_init(struct inbox *inbox);

/* A letter with series waits while the inbox is full, which slows the store to the tree's pace. */
void inbox_post(struct inbox *inbox, struct letter letter);

/* Posts the next fresh ticket, and returns it. */
uint64_t inbox_post_ticket(struct inbox *inbox);

/* Waits for mail until the deadline, and swaps all of it with the empty `letters`. */
void inbox_take(struct inbox *inbox, int64_t deadline_us, struct letters *letters);

/* From now on mail is dropped. */
void inbox_close(struct inbox *inbox);
void inbox_free(struct inbox *inbox);

void letter_free(struct letter *letter);

/* What the feeds of a node remember together, and how it comes back from the store. */
#pragma once

#include "daemon/intake/repeats.h"
#include "daemon/intake/totals.h"

/* The seeds of the feeds' hashes, so that a sender cannot choose points that collide. They are set
 * before any feed is used, and last as long as the store. */
extern uint64_t feed_secret[3];

/* It starts all zero, but for totals_init. */
struct feed_memory {
    struct totals totals;
    struct repeats repeats;
    uint64_t baselines, repeated; /* how many points were only that */
    bool is_stored;               /* the feeds then mark their changes for the store */
    /* Both are NULL if there is one feed. */
    void (*lock)(struct feed_memory *memory);
    void (*unlock)(struct feed_memory *memory);
};

static inline void feed_memory_lock(struct feed_memory *memory)
{
    if (memory->lock)
        memory->lock(memory);
}

static inline void feed_memory_unlock(struct feed_memory *memory)
{
    if (memory->unlock)
        memory->unlock(memory);
}

/* The piece that a store needs beside the feeds' marks. */
struct piece *feed_memory_opening(const struct feed_memory *memory);

/* Takes that piece, or one from feed_marks_encode, before any feed is used. Points must come in
 * their order. */
void feed_memory_restore(struct feed_memory *memory, const struct piece *piece);

void feed_memory_free(struct feed_memory *memory);

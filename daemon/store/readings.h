/* The readings of a node's StatsD gauges, on a shelf of its own store. Each commit of samples adds
 * those that have changed, so a reading is never behind the samples on disk. Once the shelf has
 * doubled, a commit replaces it with all of them. The store's thread asks for them as it commits,
 * which keeps them in order however many workers set them. */
#pragma once

#include "daemon/intake/seal.h"
#include "daemon/store/shelf.h"

struct readings_hooks {
    void *context;
    /* Takes over each stored piece, the oldest first. */
    void (*restore)(void *context, uint64_t number, struct piece *piece);
    /* Appends the readings that have changed since the last call, or all of them, for a
     * transaction with these seals. */
    void (*save)(void *context, struct seal *const *seals, size_t count, bool all,
                 struct pieces *out);
};

/* A zeroed struct has no hooks, and stores no readings. */
struct readings {
    struct readings_hooks hooks;
    uint64_t last;             /* the number of the newest record */
    size_t bytes, whole_bytes; /* on the shelf: now, and when it was last replaced */

    /* What was taken for the commit under way. It stays for the next attempt until one succeeds. */
    struct pieces taken;
    size_t seal_count, taken_bytes;
    bool replaces;
};

/* Gives the stored readings to the `restore` hook, and keeps the hooks for later commits. */
void readings_open(struct readings *readings, struct db *db, struct readings_hooks hooks);

/* Call readings_write inside the transaction of these seals, and readings_committed once that has
 * succeeded. */
void readings_write(struct readings *readings, struct db *db, struct seal *const *seals,
                    size_t seal_count);
void readings_committed(struct readings *readings);

void readings_free(struct readings *readings);

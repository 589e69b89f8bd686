/* The feeds' marks (intake/feed_marks.h), on shelves of a node's own store. Each commit adds those
 * of its seals. Old points are dropped as the node's memory drops them. Once the totals' shelf has
 * doubled, a commit replaces it with the latest of each total. */
#pragma once

#include "daemon/intake/feed.h"
#include "daemon/store/shelf.h"

/* It is a value, so that a commit that fails changes nothing of it. */
struct feed_shelves {
    struct piece *opening; /* until the store has it */
    uint64_t last_totals, last_points;
    size_t bytes, whole_bytes; /* of the totals: now, and when they were last replaced */
    uint64_t aging_points;     /* the records up to this one are dropped at `aged_us` */
    int64_t aged_us;
};

/* Checks the shelves, and restores them into `memory` unless that is NULL. */
void feed_shelves_read(struct db *db, struct feed_memory *memory);

struct feed_shelves feed_shelves_open(struct db *db, struct feed_memory *memory);

/* Call it inside the transaction of these seals. Once that has succeeded, pass what it returned to
 * feed_shelves_committed. */
struct feed_shelves feed_shelves_write(struct feed_shelves shelves, struct db *db,
                                       struct seal *const *seals, size_t seal_count);
void feed_shelves_committed(struct feed_shelves *shelves, struct feed_shelves written);

/* The table `pieces`. It holds numbered records, each a sequence of checksummed pieces. A shelf is
 * a category of records, such as the journal or the log. Nothing here looks inside a piece. */
#pragma once

#include "daemon/series/piece.h"
#include "daemon/store/db.h"

/* These values are on disk, so they never change. The comments say how each shelf numbers its
 * records. */
enum shelf {
    SHELF_JOURNAL = 1,    /* by delta */
    SHELF_LOG = 2,        /* by epoch */
    SHELF_CHECKPOINT = 3, /* counted from 1 */
    SHELF_ROSTER = 4,     /* only the record 0 */
    SHELF_SETTLEMENT = 5, /* only the record 0 */
    SHELF_READINGS = 6,   /* in the order of their commits */
    SHELF_FEED = 7,       /* only the record 0 */
    SHELF_TOTALS = 8,     /* in the order of their commits */
    SHELF_POINTS = 9,     /* by how many points there were up to the record's end */
};

/* The records numbered from `first` to `last`. */
struct span {
    enum shelf shelf;
    uint64_t first, last;
};

#define SHELF_END ((uint64_t)INT64_MAX)
#define WHOLE(shelf) ((struct span){shelf, 0, SHELF_END})

/* Where a piece is: at the index `place` of the record `number`. */
struct position {
    enum shelf shelf;
    uint64_t number, place;
    bool ends; /* the last piece of its record */
};

/* Writes one piece, and replaces any that is at that position. */
void shelf_put(struct db *db, struct position at, const struct piece *piece);
/* Writes a whole record. Returns the bytes of its pieces. */
size_t shelf_put_record(struct db *db, enum shelf shelf, uint64_t number,
                        const struct pieces *pieces);
void shelf_drop(struct db *db, struct span span);
uint64_t shelf_bytes(struct db *db, enum shelf shelf);
/* The highest number of a record, or 0. */
uint64_t shelf_last(struct db *db, enum shelf shelf);

/* Whether a shelf of changes is due to be replaced by their sum, which had `whole_bytes` the last
 * time. There is some slack, or a small one would be replaced at every other commit. */
static inline bool shelf_has_doubled(size_t bytes, size_t whole_bytes)
{
    return bytes > 2 * whole_bytes + (256u << 10);
}

/* Gets each piece with the number of its record, and takes over the piece. */
typedef void shelf_reader(void *context, uint64_t number, struct piece *piece);

/* Checks the pieces in order, and gives them to `each` if that is set. Returns how many records
 * there were. */
uint64_t shelf_read(struct db *db, struct span span, shelf_reader *each, void *context);

/* Replaces each piece of the shelf, in order, with what `change` returns for it. It does not verify
 * their checksums. Call it inside a transaction. */
void shelf_rewrite(struct db *db, enum shelf shelf,
                   struct piece *(*change)(void *context, const struct piece *piece),
                   void *context);

/* These are for a shelf that has only one piece. The first returns NULL if the shelf is empty. */
struct piece *shelf_get_only(struct db *db, enum shelf shelf);
void shelf_put_only(struct db *db, enum shelf shelf, const struct piece *piece);
/* Encodes any message as that piece. */
void shelf_put_message(struct db *db, enum shelf shelf, enum piece_kind kind, const void *message);

#include "daemon/store/feed_shelves.h"

#include "daemon/base/system.h"

#define REPEATS_US (INT64_C(1000) * REPEATS_MS)

static void restore_piece(void *memory, uint64_t number, struct piece *piece)
{
    (void)number;
    feed_memory_restore(memory, piece);
    piece_release(piece);
}

void feed_shelves_read(struct db *db, struct feed_memory *memory)
{
    for (enum shelf shelf = SHELF_FEED; shelf <= SHELF_POINTS; shelf++)
        shelf_read(db, WHOLE(shelf), memory ? restore_piece : NULL, memory);
}

struct feed_shelves feed_shelves_open(struct db *db, struct feed_memory *memory)
{
    feed_shelves_read(db, memory);
    memory->is_stored = true;
    return (struct feed_shelves){
        .opening = shelf_bytes(db, SHELF_FEED) > 0 ? NULL : feed_memory_opening(memory),
        .last_totals = shelf_last(db, SHELF_TOTALS),
        .last_points = shelf_last(db, SHELF_POINTS),
        .bytes = shelf_bytes(db, SHELF_TOTALS),
    };
}

/* Replaces `pieces` with the sum of the shelf and of them. The node's memory would not do in its
 * place, since that is ahead of the commits. */
static void sum_totals(struct db *db, struct pieces *pieces)
{
    struct feed_memory sum = {0};
    totals_init(&sum.totals, 0);
    shelf_read(db, WHOLE(SHELF_TOTALS), restore_piece, &sum);
    for (size_t i = 0; i < pieces->count; i++)
        feed_memory_restore(&sum, pieces->at[i]);
    pieces_release(pieces);
    totals_encode(&sum.totals, pieces);
    feed_memory_free(&sum);
}

/* These two first drop what a commit that reported failure may have left. */
static void write_totals(struct feed_shelves *shelves, struct db *db, struct pieces *pieces)
{
    bool replaces = shelf_has_doubled(shelves->bytes, shelves->whole_bytes);
    if (replaces)
        sum_totals(db, pieces);
    shelves->last_totals++;
    shelf_drop(db, (struct span){SHELF_TOTALS, replaces ? 0 : shelves->last_totals, SHELF_END});
    size_t bytes = shelf_put_record(db, SHELF_TOTALS, shelves->last_totals, pieces);
    shelves->bytes = replaces ? bytes : shelves->bytes + bytes;
    shelves->whole_bytes = replaces ? bytes : shelves->whole_bytes;
}

static void write_points(struct feed_shelves *shelves, struct db *db, const struct pieces *pieces,
                         size_t count)
{
    shelf_drop(db, (struct span){SHELF_POINTS, shelves->last_points + 1, SHELF_END});
    if (clock_monotonic_us() >= shelves->aged_us) {
        shelf_drop(db, (struct span){SHELF_POINTS, 0, shelves->aging_points});
        shelves->aging_points = shelves->last_points;
        shelves->aged_us = clock_monotonic_us() + REPEATS_US;
    }
    shelves->last_points += count;
    if (shelves->last_points > REPEATS_POINTS)
        shelf_drop(db, (struct span){SHELF_POINTS, 0, shelves->last_points - REPEATS_POINTS});
    shelf_put_record(db, SHELF_POINTS, shelves->last_points, pieces);
}

struct feed_shelves feed_shelves_write(struct feed_shelves shelves, struct db *db,
                                       struct seal *const *seals, size_t seal_count)
{
    struct pieces totals = {0}, points = {0};
    size_t point_count = 0;
    for (size_t i = 0; i < seal_count; i++) {
        feed_marks_encode(&seals[i]->feed_marks, &totals, &points);
        point_count += seals[i]->feed_marks.points.count;
    }
    if (shelves.opening) {
        shelf_put_only(db, SHELF_FEED, shelves.opening);
        shelves.opening = NULL;
    }
    if (totals.count > 0)
        write_totals(&shelves, db, &totals);
    if (points.count > 0)
        write_points(&shelves, db, &points, point_count);
    pieces_release(&totals);
    pieces_release(&points);
    return shelves;
}

void feed_shelves_committed(struct feed_shelves *shelves, struct feed_shelves written)
{
    if (!written.opening)
        piece_release(shelves->opening);
    *shelves = written;
}

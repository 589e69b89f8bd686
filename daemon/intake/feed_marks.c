#include "daemon/intake/feed_marks.h"

#define POINTS_A_PIECE (PIECE_TARGET_BYTES / sizeof(uint64_t))

struct totals *feed_marks_totals(struct feed_marks *marks)
{
    if (!marks->totals)
        totals_init(marks->totals = must_alloc(sizeof *marks->totals), 0);
    return marks->totals;
}

void feed_marks_add_points(struct feed_marks *marks, const uint64_t *notes, size_t count,
                           uint32_t delete_count)
{
    marks->delete_count = delete_count;
    repeat_notes_bound(&marks->points);
    vec_append(&marks->points, notes, count);
}

void feed_marks_encode(const struct feed_marks *marks, struct pieces *totals, struct pieces *points)
{
    if (marks->totals)
        totals_encode(marks->totals, totals);
    for (size_t done = 0; done < marks->points.count; done += POINTS_A_PIECE) {
        Piece__Points message = PIECE__POINTS__INIT;
        message.delete_count = marks->delete_count;
        message.hashes = marks->points.at + done;
        message.n_hashes = size_min(marks->points.count - done, POINTS_A_PIECE);
        vec_push(points, piece_pack(PIECE_POINTS, &message));
    }
}

void feed_marks_free(struct feed_marks *marks)
{
    if (marks->totals)
        totals_free(marks->totals);
    free(marks->totals);
    vec_free(&marks->points);
    *marks = (struct feed_marks){0};
}

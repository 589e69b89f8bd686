/* Takes the points of lines, such as InfluxDB's and Graphite's, to a worker's feed. They wait in a
 * short queue, so that the cache misses of many overlap. */
#pragma once

#include "daemon/intake/series_cache.h"

#define LINE_POINTS_QUEUED 256

/* A line that is well formed. It points into the text, which must last until line_points_flush. */
struct point_line {
    struct text series;  /* its name and tags, as written */
    struct text values;  /* all that follows them, by which a retry is recognised */
    double unix_seconds; /* NAN if it has no timestamp */
};

struct point_field {
    struct text name; /* as written; empty in a protocol with one value a line */
    double value;
};

/* Parses a series as it was written, and calls feed_hold with POINT_UNTYPED. */
typedef bool hold_written_fn(struct feed *feed, struct text series, struct text field,
                             struct feed_series *held, struct error *error);

/* All zero, apart from the first three members, is ready for use. */
struct line_points {
    struct feed *feed;
    hold_written_fn *hold;
    bool is_retried; /* the protocol's senders send lines again */

    struct series_cache cache;
    struct queued_line {
        struct text series;
        struct point_origin origin;
        uint64_t hash; /* for feed_find_repeats */
        size_t end;    /* of its points in `points` */
        bool is_checked;
    } lines[LINE_POINTS_QUEUED];
    size_t line_count;
    VEC(struct queued_point {
        struct series_hash hash;
        struct point_field field;
        struct feed_series series; /* its slot is NO_ID if it was refused */
    })
    points;
    VEC(struct feed_series) uncached; /* those that the cache had no room for */
};

/* Queues the line's points, of which there is at least one. */
void line_points_add(struct line_points *queue, const struct point_line *line,
                     const struct point_field *fields, size_t count);

/* Adds all that is queued to the feed. What is refused is counted in the intake's `refusals`. */
void line_points_flush(struct line_points *queue);

/* Call it before the intake is freed, because the cache holds slots there. */
void line_points_free(struct line_points *queue);

/* For a line that is refused: fails with that cause if it is several lines that end in a CR alone.
 */
bool line_check_no_lone_cr(struct text line, struct error *error);

/* Whether a sender can mean this time. One before 1973 or after 2262 is in another unit than it was
 * read in, or comes from a clock that was never set. */
static inline bool timestamp_is_plausible(double unix_seconds)
{
    return unix_seconds >= 1e8 && unix_seconds < 9.2e9;
}

/* Says, as the end of a sentence, on which side a time is not plausible. */
static inline const char *timestamp_fault(double unix_seconds)
{
    return unix_seconds < 1e8 ? "is before 1973" : "is centuries ahead";
}

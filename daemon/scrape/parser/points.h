/* The points of one scrape. An exporter's text goes in, in pieces of any size, and only the points
 * that pass the filter are kept. They wait here until the text is known to be whole, so that a
 * scrape that breaks off counts nothing. */
#pragma once

#include "daemon/intake/feed.h"

#define POINTS_MAX_LINE_BYTES (64u << 10)
/* Of the points, the histograms and the TYPE lines together. A long key counts as several, as under
 * --max-series. */
#define POINTS_MAX 100000

struct name_filter {
    const struct pattern *only, *skip;
    size_t only_count, skip_count;
};

struct point_rules {
    struct name_filter filter;
    struct text node;
    struct text exporter; /* the value of the tag `exporter` */
};

struct point {
    const struct key *id; /* its key, and then the bytes of its timestamp */
    enum point_kind kind;
    double value; /* of a histogram, the sum */
    double count; /* of a histogram, also in the point of its _sum */
    bool has_value, has_count, is_wanted, is_sum;
    uint32_t group; /* the point that gathers its _sum and _count; or NO_ID */
    struct point_origin origin;
};

/* All zero, apart from `rules`, is empty. */
struct points {
    const struct point_rules *rules;
    VEC(struct point) list;
    struct tally *refusals; /* the bad lines, but for those whose names the filter leaves out */

    struct arena arena;
    struct index types, ids, groups;
    size_t cost;
    VEC(char) line; /* the unfinished one */
    bool is_line_too_long, is_after_cr, has_sample;
    size_t line_number;
    struct error first_fault; /* with no text while every line is good */
};

static inline struct text point_key(const struct point *point)
{
    return (struct text){point->id->data, point->id->size - sizeof(double)};
}

/* Takes the text's next bytes. Fails once they make more than POINTS_MAX. */
bool points_read(struct points *points, struct text bytes, struct error *error);

/* Ends the text, and leaves in `list` the points to add. Unless its end `is_certain`, as from a
 * Content-Length, a last line with no newline means that it broke off. It also fails if the text
 * has bad lines and no good sample, since it is then of another format. */
bool points_finish(struct points *points, bool is_certain, struct error *error);

void points_free(struct points *points);

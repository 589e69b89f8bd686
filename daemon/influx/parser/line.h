/* The grammar of one of InfluxDB's lines, as docs/influxdb.md gives it:
 *
 *   MEASUREMENT[,TAG=VALUE...] FIELD=VALUE[,FIELD=VALUE...] [TIMESTAMP]
 *
 * It finds the parts, and leaves the names as they are written: series.h reads those. */
#pragma once

#include "daemon/intake/line_points.h"

#define INFLUX_MAX_FIELDS 10000

/* A unit of timestamps. It is a fraction, so that whole seconds convert exactly. */
struct influx_precision {
    const char *name;
    double seconds, parts;
};

/* Takes the names of both versions. NULL and "" are nanoseconds. */
const struct influx_precision *influx_precision_find(const char *name, struct error *error);

/* A parsed line, which points into its text. All zero is ready for use, and one struct can parse
 * line after line. */
struct influx_line {
    struct point_line point;
    VEC(struct point_field) fields; /* those with a number; none for a blank line or a comment */
    size_t strings;                 /* how many others there are */

    /* The last good timestamp. An agent gives all that it gathers at once the same one. */
    struct {
        char written[24];
        size_t size;
        const struct influx_precision *precision;
        double unix_seconds;
    } known;
};

/* Parses the first line of `rest`, which is not empty, and takes it off, whether it is good or bad.
 * A string can hold newlines, so only this function knows where a line ends. */
bool influx_line_take(struct influx_line *line, struct text *rest,
                      const struct influx_precision *precision, struct error *error);

void influx_line_free(struct influx_line *line);

/* Where `mark` first stands with no backslash before it, or the text's size. As in
 * InfluxDB, a backslash does not escape a backslash here. */
static inline size_t influx_find_mark(struct text text, char mark)
{
    for (size_t from = 0;;) {
        const char *found = memchr(text.data + from, mark, text.size - from);
        if (!found || found == text.data || found[-1] != '\\')
            return found ? (size_t)(found - text.data) : text.size;
        from = (size_t)(found + 1 - text.data);
    }
}

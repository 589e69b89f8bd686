/* The grammar of one StatsD line, as docs/statsd.md gives it. */
#pragma once

#include "daemon/intake/line_stream.h"
#include "daemon/statsd/parser/series.h"

struct statsd_sample {
    double value;
    double weight; /* 1 over the sample rate; a gauge and a set ignore it */
    enum statsd_type type;
    struct text written; /* the value's text: a set's member, or what a gauge's sender means */
};

/* A parsed line, which points into its text. All zero is ready for use, and one struct can parse
 * line after line. */
struct statsd_line {
    VEC(struct statsd_sample) samples; /* none for a blank line */
    bool is_dogstatsd;                 /* it has that dialect's tags or fields */
    bool has_timestamp;
    double unix_seconds;
    struct statsd_series series;
};

/* Parses one line, given without its newline. A line is good or bad as a whole. */
bool statsd_line_parse(struct statsd_line *line, struct text text, struct error *error);

/* Whether the text, which may be any part of a stream, has a timestamp before `unix_seconds`. One
 * that the text's end may have cut short does not count. */
bool statsd_has_dated(struct text text, double unix_seconds);

void statsd_line_free(struct statsd_line *line);

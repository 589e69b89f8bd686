/* The grammar of one StatsD line, as docs/statsd.md gives it. */
#pragma once

#include "daemon/base/alloc.h"
#include "proto/key.h"

#define STATSD_LINE_MAX_BYTES (64u << 10) /* without its line end */
#define STATSD_LINE_MAX_TAGS 256          /* before those with one key are joined */

enum statsd_type {
    STATSD_TIMING,
    STATSD_COUNTER,
    STATSD_GAUGE,
    STATSD_TYPE_COUNT,
};

struct statsd_sample {
    double value, weight;
    enum statsd_type type;
    bool has_sign;
};

/* It points into the text that was parsed. All zero is ready for use, again and again. */
struct statsd_line {
    struct text name;
    VEC(struct statsd_sample) samples; /* none for a blank line */
    bool is_dogstatsd;                 /* it has that dialect's tags or fields */
    bool has_timestamp;
    double unix_seconds;
    size_t tag_count;
    struct tag tags[STATSD_LINE_MAX_TAGS];
    char joined_values[KEY_MAX_BYTES];
};

static inline bool statsd_is_sign(char c)
{
    return c == '+' || c == '-';
}

/* `text` has no newline. A line is good or bad as a whole. */
bool statsd_line_parse(struct statsd_line *line, struct text text, struct error *error);

/* The series of the line's samples of one type. */
bool statsd_line_key(const struct statsd_line *line, enum statsd_type type, struct key_buffer *key,
                     struct error *error);

void statsd_line_free(struct statsd_line *line);

/* Turns a body of InfluxDB's lines into points for one worker's feed. Each function takes text that
 * begins where a line does. */
#pragma once

#include "daemon/influx/parser/line.h"

struct influx {
    struct line_points points;
    struct influx_line line;
};

void influx_init(struct influx *influx, struct feed *feed);

/* Takes whole lines, of which the last needs no newline. What is refused is counted in the intake's
 * `refusals`. Returns how many fields were strings, and so no samples. */
uint64_t influx_feed(struct influx *influx, struct text lines,
                     const struct influx_precision *precision);

/* The first lines of `text`, up to the first that ends past `size` bytes. */
struct text influx_slice(struct influx *influx, struct text text, size_t size);

bool influx_has_dated(struct influx *influx, struct text lines,
                      const struct influx_precision *precision, double unix_seconds);

/* Call it before the intake is freed. */
void influx_free(struct influx *influx);

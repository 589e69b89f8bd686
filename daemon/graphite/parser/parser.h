/* Turns Graphite's plaintext lines into points for one worker's feed:
 *
 *   PATH[;TAG=VALUE...] VALUE [TIMESTAMP] */
#pragma once

#include "daemon/intake/line_points.h"
#include "daemon/intake/line_stream.h"

/* What the workers of a node have taken together. */
struct graphite_counts {
    _Atomic uint64_t lines;         /* that were well formed */
    _Atomic uint64_t without_value; /* of those, the ones with nan, as collectd writes a gap */
};

struct graphite {
    struct line_points points;
    struct graphite_counts *counts;
};

void graphite_init(struct graphite *graphite, struct feed *feed, struct graphite_counts *counts);

/* One connection. It starts all zero, apart from `graphite`. */
struct graphite_sender {
    struct graphite *graphite;
    bool writes_timestamps; /* its last good line had a full one */
};

/* Their parser is a struct graphite_sender. What is refused is counted in the intake's `refusals`.
 */
extern const struct line_hooks graphite_line_hooks;

/* Whether the text, which may be any part of a stream, has a timestamp before `unix_seconds`. One
 * that the text's end may have cut short does not count. */
bool graphite_has_dated(struct text text, double unix_seconds);

/* Call it before the intake is freed. */
void graphite_free(struct graphite *graphite);

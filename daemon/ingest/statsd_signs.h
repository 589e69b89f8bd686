/* What the sign of a StatsD gauge's value means: senders disagree on it. */
#pragma once

#include "daemon/series/piece.h"

/* --statsd-signed-gauges. */
enum gauge_signs {
    GAUGE_SIGNS_AUTO,
    GAUGE_SIGNS_DELTA,
    GAUGE_SIGNS_ABSOLUTE,
};

/* One value for a gauge, as its line wrote it. */
struct gauge_update {
    double value;
    bool has_sign;
    bool is_pair;      /* a 0 with this minus right behind it, which sets a negative value */
    bool is_dogstatsd; /* Datadog's clients have no relative gauges */
};

struct gauge_reading {
    double value;
    int64_t time_us;  /* of its sample, which is later than that of the reading before */
    int64_t dated_us; /* the latest time that a line has given */
    Piece__Readings__Signs signs;
    const void *writer; /* the worker that set it in this run, or NULL */
};

/* Whether the update adds to the reading, and does not replace it. */
bool reading_is_changed_by(const struct gauge_reading *reading, struct gauge_update update,
                           enum gauge_signs signs);

/* Notes what the update's sign tells of the gauge's senders. */
void reading_learn(struct gauge_reading *reading, struct gauge_update update);

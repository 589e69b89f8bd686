/* Decides whether a gauge's value with a sign, such as -5, changes the reading or replaces it.
 * Senders disagree on that. */
#pragma once

#include "daemon/series/piece.h"
#include "proto/text.h"

/* The values of --statsd-signed-gauges. */
enum gauge_signs {
    GAUGE_SIGNS_AUTO,
    GAUGE_SIGNS_DELTA,
    GAUGE_SIGNS_ABSOLUTE,
};

/* One value for a gauge, as its line wrote it. */
struct gauge_update {
    double value;
    bool has_sign;
    bool is_pair;    /* a 0 with this minus right behind it, which sets a negative value */
    bool is_datadog; /* it looks like one of Datadog's clients, which have no relative gauges */
};

/* Version 2 of Datadog's Go client writes every gauge with six decimals. Without tags, nothing else
 * tells its lines apart. */
static inline bool has_six_decimals(struct text number)
{
    return number.size > 7 && number.data[number.size - 7] == '.' &&
           !memchr(number.data, 'e', number.size) && !memchr(number.data, 'E', number.size);
}

/* `is_dogstatsd` tells whether the line has that dialect's tags or fields. */
static inline struct gauge_update gauge_update_of(double value, struct text written,
                                                  bool is_dogstatsd)
{
    return (struct gauge_update){value, *written.data == '+' || *written.data == '-',
                                 .is_datadog = is_dogstatsd || has_six_decimals(written)};
}

struct gauge_reading {
    double value;
    int64_t time_us;  /* its sample's time, which is later than the previous reading's */
    int64_t dated_us; /* the latest time that a line has given */
    Piece__Readings__Signs signs;
    const void *writer; /* the intake of the worker that set it in this process, or NULL */
};

/* Whether two updates of a gauge, one right behind the other, are a 0 and a minus that set it to a
 * negative value. */
bool gauge_updates_are_pair(struct gauge_update first, struct gauge_update second,
                            enum gauge_signs signs);

/* Whether the update adds to the reading, and does not replace it. */
bool reading_is_changed_by(const struct gauge_reading *reading, struct gauge_update update,
                           enum gauge_signs signs);

/* Notes what the update's sign tells of the gauge's senders. */
void reading_learn(struct gauge_reading *reading, struct gauge_update update);

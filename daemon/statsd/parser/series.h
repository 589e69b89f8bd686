/* Parses the name and the tags of a StatsD line, in each dialect that docs/statsd.md gives. */
#pragma once

#include "proto/key.h"

#define STATSD_LINE_MAX_TAGS 256 /* before those with one key are joined */

enum statsd_type {
    STATSD_TIMING,
    STATSD_COUNTER,
    STATSD_GAUGE,
    STATSD_SET,
    STATSD_TYPE_COUNT,
};

/* The name and the tags of one line. They point into the line's text, and into this struct. */
struct statsd_series {
    struct text name;
    bool name_ends_in_tag; /* no bracket closes the last tag that was written in the name */
    size_t tag_count;
    struct tag tags[STATSD_LINE_MAX_TAGS];
    char joined_name[NAME_MAX_BYTES];
    char joined_values[KEY_MAX_BYTES];
};

/* Starts over with the text before a line's values: the name, and any tags written in it. */
bool statsd_series_begin(struct statsd_series *series, struct text text, struct error *error);

/* Adds the tags of a DogStatsD field, which starts with '#'. */
bool statsd_series_add_field(struct statsd_series *series, struct text field, struct error *error);

/* Joins the values of each key that was given several. Call it after the last field. */
bool statsd_series_end(struct statsd_series *series, struct error *error);

/* The key for the line's samples of one type. */
bool statsd_series_key(const struct statsd_series *series, enum statsd_type type,
                       struct key_buffer *key, struct error *error);

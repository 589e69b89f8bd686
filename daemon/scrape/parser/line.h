/* The grammar of one line of Prometheus' text format, or of OpenMetrics. */
#pragma once

#include "proto/key.h"

enum family_type {
    FAMILY_UNTYPED,
    FAMILY_GAUGE, /* also OpenMetrics' stateset */
    FAMILY_COUNTER,
    FAMILY_HISTOGRAM,
    FAMILY_SUMMARY,
    FAMILY_GAUGE_HISTOGRAM,
    FAMILY_INFO,
};

struct exported_line {
    enum {
        EXPORTED_NOTHING,
        EXPORTED_TYPE,
        EXPORTED_SAMPLE
    } kind;
    struct text name; /* set as soon as it is read, so also for most bad lines */
    enum family_type type;
    struct tag labels[KEY_MAX_TAGS]; /* none has an empty value */
    size_t label_count;
    double value;
    double unix_seconds; /* NAN if it has no timestamp */
};

/* Reads a line without its end. It undoes escapes in place, and `line` points into the text. */
bool exported_line_parse(char *text, size_t size, struct exported_line *line, struct error *error);

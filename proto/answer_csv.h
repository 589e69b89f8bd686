/* The CSV form of an answer (RFC 4180), for the command and for the daemon's HTTP server.
 *
 * The header has a column for each tag of any page, so an answer is read twice: csv_survey takes
 * every page, and then csv_put_page takes them again. A writer owns nothing. */
#pragma once

#include "proto/json.h"
#include "proto/statistic.h"

#define CSV_MAX_TAGS 256
#define CSV_MAX_TAG_BYTES 16384 /* of their keys together */

/* This points into itself, so it cannot be copied. */
struct csv_writer {
    json_sink_fn *sink;
    void *context;
    bool failed; /* the sink refused */
    bool needs_comma, is_timeline, in_comparison, has_values;
    bool has_fractions; /* some time is not a whole second, so all are written with milliseconds */
    int64_t from_unix_ms, to_unix_ms;
    struct quantiles quantiles;
    size_t key_count, key_bytes;
    struct text keys[CSV_MAX_TAGS]; /* sorted */
    char key_store[CSV_MAX_TAG_BYTES];
};

void csv_start(struct csv_writer *csv, const Welford__Query *query, json_sink_fn *sink,
               void *context);

/* Fails if the answer has too many different tags. */
bool csv_survey(struct csv_writer *csv, const Welford__Answer *page, struct error *error);

/* Writes a row for each series, or in a timeline for each bucket. The first page has the header. */
void csv_put_page(struct csv_writer *csv, const Welford__Answer *page);

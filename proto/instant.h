/* Times as people write them, for the ends of a span:
 *
 *   2027-01-02T02:00:00.5+01:00   RFC 3339, also with a space for the T and with no seconds
 *   2027-01-02 02:00, 2027-01-02, yesterday 02:00, today, 14:00   local, unless Z or UTC follows
 *   3h ago, now, @1798855200 */
#pragma once

#include <stdint.h>

#include "proto/error.h"
#include "proto/text.h"

enum instant_source {
    INSTANT_TYPED,  /* by a user of this process, whose TZ gives the local time */
    INSTANT_IN_URL, /* the sender's zone is not known, and the + of an offset may be a space */
};

/* Sets the query's from_unix_ms and to_unix_ms, and checks them against its window_ms. An end whose
 * `data` is NULL is not given. Messages call the options --from and so on if they are typed.
 *
 * A time of day with no date is the latest such time that is not in the future. If both ends are
 * given, it is instead the nearest to the other end that makes a span. */
bool instant_parse_span(struct text from, struct text to, enum instant_source source,
                        int64_t now_unix_ms, Welford__Query *query, struct error *error);

#define INSTANT_TEXT_SIZE 48

/* Writes the local time as 2027-01-02 02:00:00 +01:00, or with UTC for an offset of 0, without its
 * milliseconds. instant_parse_span reads that. Returns `out`. */
const char *instant_format(int64_t unix_ms, char out[INSTANT_TEXT_SIZE]);

#define SPAN_TEXT_SIZE (2 * INSTANT_TEXT_SIZE + 4)

/* Writes "2027-01-02 02:00:00 to 03:00:00 +01:00", in which what the ends share comes once. */
const char *instant_format_span(int64_t from_unix_ms, int64_t to_unix_ms, char out[SPAN_TEXT_SIZE]);

/* The running totals that a node has heard of, each with its last value, for each sender. They turn
 * the next value into an increment.
 *
 * A total that is new here may have been counted before, by another node or by a process with no
 * store. So it must not count whole: its first value is only a *baseline*. A total counts from 0 if
 * it states its start, that start is after `began_unix_seconds`, and its sender had sent some total
 * by soon after it. That can be another total: Go's SDK leaves out a counter until it has
 * counted. */
#pragma once

#include <sys/queue.h>

#include "daemon/series/index.h"
#include "daemon/series/piece.h"
#include "daemon/stats/histogram.h"
#include "daemon/stats/moments.h"

#define TOTALS_FIRST_WITHIN_SECONDS 300 /* of its start, a sender must be heard to count from 0 */
#define TOTALS_KEPT_SECONDS 86400       /* after a total's last point */
#define TOTALS_KEPT_WHEN_FULL_SECONDS 600
/* A point that is dated further ahead would make all that follow look old. */
#define TOTALS_MAX_AHEAD_SECONDS 60

struct totals {
    struct index by_key, senders;
    TAILQ_HEAD(, total) by_use; /* the least recently heard first */
    size_t bytes;
    double began_unix_seconds; /* since when it has followed every total that came */
    uint64_t steps;            /* numbers the points that have moved a total */
    uint64_t forgotten;        /* the totals that no later step has moved are forgotten */
};

/* A total's value, or what it has gained. */
struct amount {
    double value; /* a histogram's count */
    bool is_histogram;
    double sum;
    struct extremes extremes;
    struct histogram *bins; /* or NULL */
};

struct total_point {
    uint64_t sender;
    uint64_t instance; /* tells apart the sender's totals with this key */
    struct text key;
    double unix_seconds, start_unix_seconds; /* by the sender's clock; NAN if not given */
    double now_unix_seconds;
    double deleted_unix_seconds; /* when its series was last deleted, or 0 */
};

enum total_outcome {
    TOTAL_GAINED,   /* the amount is now the gain since the last point */
    TOTAL_BASELINE, /* it is the first point, and what it has gained cannot be known */
    TOTAL_REPEATED, /* it is no newer than the last point, whose gain has included it */
    TOTAL_NO_ROOM,
};

void totals_init(struct totals *totals, double now_unix_seconds);

/* Takes a total's next value, which is not negative. The totals take at most `max_bytes`. The total
 * is then copied to `moved`, unless that is NULL. */
enum total_outcome totals_step(struct totals *totals, const struct total_point *point,
                               struct amount *amount, size_t max_bytes, struct totals *moved);

/* Appends all totals to `out`. */
void totals_encode(const struct totals *totals, struct pieces *out);

/* Adds a piece from totals_encode. Pieces may come in any order, and more than once: each total
 * ends up as its latest step left it. */
void totals_decode(struct totals *totals, const struct piece *piece);

/* Forgets some of the totals that were not heard for TOTALS_KEPT_SECONDS. */
void totals_expire(struct totals *totals, double now_unix_seconds);
void totals_free(struct totals *totals);

/* A feed turns the *points* of a source, such as InfluxDB's lines or an exporter's text, into
 * samples of one worker's intake. It is the one place in which running totals become increments,
 * and in which a point that is sent again is recognised (feed_retries.h).
 *
 * A source names the sender, holds a series, and adds its points. What is refused is counted in the
 * intake's `refusals`. */
#pragma once

#include "daemon/intake/feed_memory.h"
#include "daemon/intake/intake.h"

enum point_kind {
    POINT_UNTYPED,   /* a sample, unless --cumulative makes it a total */
    POINT_GAUGE,     /* a sample, with metric_type=gauge */
    POINT_INCREMENT, /* a sample, with metric_type=counter */
    POINT_TOTAL,     /* a running total, whose increments are samples with metric_type=counter */
    POINT_HISTOGRAM, /* for feed_add_histogram */
    POINT_HISTOGRAM_TOTAL, /* the same, of all samples since the sender's start */
};

/* A feed that is all zero, apart from `intake` and `memory`, is ready for use. */
struct feed {
    struct intake *intake;
    struct feed_memory *memory;
    const struct pattern *cumulative;
    size_t cumulative_count;

    uint64_t sender;         /* a hash of its address */
    uint64_t delivery;       /* see feed_begin */
    uint64_t repeated;       /* the points that this feed has passed over as sent before */
    uint64_t without_sample; /* those, and the others that were good and gave no sample */

    struct repeat_notes unsettled; /* those whose samples no epoch is known to have */
    size_t sealed_count;           /* how many of them came before the last round's seal */
    uint64_t epoch;                /* of the last snapshot, with its deletes */
    uint32_t delete_count;
};

struct feed_series {
    uint32_t slot;
    enum point_kind kind;
};

/* Where and when a point comes from. */
struct point_origin {
    double unix_seconds; /* its timestamp; NAN if it has none */
    /* The others matter only for a total. Another start makes it another total. As in OTLP, a
     * start that equals the timestamp says that the true start is not known, and makes a baseline.
     * So for senders that do know, and have a coarse clock, move every start a little back. */
    double start_unix_seconds; /* when it was 0; NAN if it is not given */
    uint64_t process;          /* a hash that tells apart the senders at one address, or 0 */
    uint64_t instance;         /* tells apart one sender's totals for one series, or is 0 */
};

#define POINT_AT(unix_seconds) ((struct point_origin){(unix_seconds), NAN, 0, 0})
#define POINT_NOW POINT_AT(NAN)

/* Call it before each run of points. `sender` is HOST:PORT, of which the port does not count, or
 * any other name. `delivery` is a number that the parts of one push or scrape share, and no other
 * has. */
void feed_begin(struct feed *feed, const char *sender, uint64_t delivery);

/* Holds the slot of the series until feed_release. It adds the kind's `metric_type`, for which
 * `tags` must have room for one more, and sorts them. */
bool feed_hold(struct feed *feed, struct text name, struct tag *tags, size_t tag_count,
               enum point_kind kind, struct feed_series *series, struct error *error);

static inline void feed_release(struct feed *feed, struct feed_series series)
{
    intake_release(feed->intake, series.slot);
}

void feed_add(struct feed *feed, struct feed_series series, double value,
              struct point_origin origin);

/* Samples that their sender has counted in a histogram. Their variance cannot be known. */
struct point_histogram {
    double count, sum;
    double min, max;        /* NAN if not given */
    struct histogram *bins; /* NULL unless they are exponential; the feed changes them */
};

void feed_add_histogram(struct feed *feed, struct feed_series series,
                        struct point_histogram histogram, struct point_origin origin);

/* Adds what a histogram's running sum has gained, as one sample. Such a sum falls with a negative
 * sample, so only the histogram's count shows a reset. */
void feed_add_sum(struct feed *feed, struct feed_series series, double sum, double count,
                  struct point_origin origin);

/* A hash of a dated point for feed_retries.h. `bytes` must cover its series, its timestamp and
 * its value. To hash several parts, pass the hash so far as `seed`, which is otherwise 0. */
static inline uint64_t feed_hash(struct text bytes, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed ^ feed_secret[0]);
}

/* Forgets what is too old at this time on the cluster's clock. Call it about once a second. */
void feed_expire(struct feed *feed, int64_t now_us);

void feed_free(struct feed *feed);

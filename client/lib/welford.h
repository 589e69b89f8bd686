/* libwelford: pushes samples to a Welford cluster and asks it for their statistics.
 *
 * A handle is used by one thread at a time, in the process that opened it. All its work
 * happens inside these calls, except that a brief thread reads the token file and the CA file again
 * for a new connection. The library copies what it is given, and never prints, aborts or raises a
 * signal. Enumerations and structures only grow at their ends. */
#ifndef WELFORD_H
#define WELFORD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct welford welford;
typedef struct welford_answer welford_answer;

/* Identifies an open series within one handle. No series is 0. */
typedef uint32_t welford_series;

/* After any status but WELFORD_OK, welford_error says why. */
typedef enum welford_status {
    WELFORD_OK = 0,
    WELFORD_INVALID = 1,     /* a bad argument: a value, a name, an address */
    WELFORD_FULL = 2,        /* no room in the window, or for another series */
    WELFORD_TIMED_OUT = 3,   /* the call's own time ran out */
    WELFORD_UNREACHABLE = 4, /* no server could be reached */
    WELFORD_REFUSED = 5,     /* a node refused the connection, the question or some samples */
    WELFORD_IN_DOUBT = 6,    /* some samples, or a delete, may or may not have counted */
    WELFORD_NO_MEMORY = 7,
    WELFORD_FORKED = 8 /* the handle belongs to another process */
} welford_status;

/* Any parameter in milliseconds may be this, for no limit. */
#define WELFORD_FOREVER (-1)

const char *welford_version(void);

/* ---- The handle ---- */

/* `servers` is HOST:PORT, or several with commas between them. NULL or "" means $WELFORD_SERVER,
 * else 127.0.0.1:7620. Looks up host names, and does not connect. Even after a failure, `*opened`
 * is a handle to pass to welford_error and welford_close; it is NULL only if memory ran out. */
welford_status welford_open(const char *servers, welford **opened);

/* Flushes for up to `timeout_ms`, frees the handle and returns the flush's status. `handle` may be
 * NULL. In a forked child it only frees. */
welford_status welford_close(welford *handle, int timeout_ms);

/* Describes the handle's latest failure. The text is valid until the next call with the handle.
 * `handle` may be NULL. */
const char *welford_error(const welford *handle);

/* Names the cluster to expect, so that a node of another cluster refuses the handle. It holds for
 * the connections made after this call. Default: $WELFORD_CLUSTER, else "", which accepts any. */
welford_status welford_set_cluster(welford *handle, const char *cluster);

/* Speaks TLS, and trusts only the authorities in the PEM file `ca_file`. NULL means those of
 * $WELFORD_TLS_CA, else the system's. The server's certificate and name are always verified.
 * Default: on if $WELFORD_TLS is 1 or $WELFORD_TLS_CA is set. Call it before the first push.
 * Authorities that are later added to the file are trusted from the next connection on. */
welford_status welford_set_tls(welford *handle, const char *ca_file);

/* Reads a token now, and again for each later connection. Off loopback the token is sent only
 * over TLS. Default: $WELFORD_TOKEN_FILE, else none. */
welford_status welford_set_token_file(welford *handle, const char *token_file);

/* How long a push waits for room in the window. Default: 0, so that it never blocks. */
welford_status welford_set_block_ms(welford *handle, int block_ms);

/* How long the calls that wait keep trying to reach a server, and how long stranded samples wait
 * for theirs. Default: 60,000. */
welford_status welford_set_retry_ms(welford *handle, int retry_ms);

/* Sets the size of the window, which holds samples until they are acknowledged; at least 1 MiB.
 * Default: 32 MiB, which grows to four times the largest push that may not block, up to 1 GiB.
 * With several servers, pushes that may not block can fill the default window to 256 MiB, so that
 * they outlast a failover. Stranded samples take up to three times the size beside the window. */
welford_status welford_set_window_bytes(welford *handle, size_t window_bytes);

/* Optional: opens the stream now, and fails as soon as each server has failed once. */
welford_status welford_connect(welford *handle, int timeout_ms);

/* Whether the node that gets new samples acknowledges from disk. False until a stream has been
 * opened. */
bool welford_is_durable(const welford *handle);

/* ---- Series ---- */

/* `tags` is NULL, or "key=value" strings that end in a NULL. Opening a series that is already open
 * gives the same series, and needs a release of its own. */
welford_status welford_series_open(welford *handle, const char *name, const char *const *tags,
                                   welford_series *series);

/* Samples that were pushed to the series before its release are still sent. */
welford_status welford_series_release(welford *handle, welford_series series);

/* ---- Pushing ----
 *
 * A push is accepted whole or refused whole: one NaN refuses its array, and the error names the
 * index. The one exception is a blocking push of more than a quarter of the window. It goes in
 * pieces, and if a wait fails, WELFORD_COUNT_ACCEPTED shows how far it came.
 *
 * The NaNs, infinities and magnitudes above 1e100 of a refused push are counted in the cluster, in
 * the series NAME.invalid with the same tags and metric_type=counter. */

welford_status welford_push(welford *handle, welford_series series, double value);
welford_status welford_push_weighted(welford *handle, welford_series series, double value,
                                     double weight);
welford_status welford_push_f64(welford *handle, welford_series series, const double *values,
                                size_t count);
welford_status welford_push_f32(welford *handle, welford_series series, const float *values,
                                size_t count);

/* values[i] belongs to series[i]. */
welford_status welford_push_interleaved(welford *handle, const welford_series *series,
                                        const double *values, size_t count);

/* A table with one series a column: values[row * stride + column] belongs to series[column].
 * `stride` is in values, and at least `columns`. With several columns, the series have quantiles
 * only if the nodes' --quantiles names them. A single column is a plain series. */
welford_status welford_push_columns_f64(welford *handle, const welford_series *series,
                                        const double *values, size_t rows, size_t columns,
                                        size_t stride);
welford_status welford_push_columns_f32(welford *handle, const welford_series *series,
                                        const float *values, size_t rows, size_t columns,
                                        size_t stride);

/* A table with no gap between its rows, and a weight at the same index as each value. A plain
 * series is a table of one column. A value of weight 0 is left out, whatever it is. */
welford_status welford_push_columns_weighted(welford *handle, const welford_series *series,
                                             const double *values, const double *weights,
                                             size_t rows, size_t columns);

/* Pushes moments that the caller computed: `m2` is the sum of squared distances from the mean.
 * `min` and `max` may each be NULL. In the counters a summary is one sample. */
welford_status welford_push_summary(welford *handle, welford_series series, double count,
                                    double mean, double m2, const double *min, const double *max);

/* Pushes `size` summaries: the figures at index i belong to series[i]. `mins` and `maxes` may be
 * NULL. */
welford_status welford_push_summaries(welford *handle, const welford_series *series,
                                      const double *counts, const double *means, const double *m2s,
                                      const double *mins, const double *maxes, size_t size);

/* Opens the series, pushes and releases it. */
welford_status welford_push_named(welford *handle, const char *name, const char *const *tags,
                                  double value);

/* For a caller that goes quiet: sends the buffer if it is 100 ms old, reads acknowledgements and
 * reconnects. Never blocks. Fails if no server has been reached for the retry time, until one
 * is. */
welford_status welford_poll(welford *handle);

/* Sends everything and waits for its acknowledgement, also for that of stranded samples.
 * WELFORD_IN_DOUBT and WELFORD_REFUSED report, once, the samples that were left in doubt or refused
 * since the last flush. After a timeout the rest stays queued. */
welford_status welford_flush(welford *handle, int timeout_ms);

/* ---- Counters ---- */

/* The counters are in samples, since the handle was opened. ACCEPTED is the sum of the five after
 * it. */
typedef enum welford_counter {
    WELFORD_COUNT_ACCEPTED = 0,
    WELFORD_COUNT_ACKNOWLEDGED = 1, /* counted by a node */
    WELFORD_COUNT_REFUSED_BY_NODE = 2,
    WELFORD_COUNT_IN_DOUBT = 3,  /* sent to a stream that was lost; never sent again */
    WELFORD_COUNT_IN_FLIGHT = 4, /* sent and not yet acknowledged: in doubt if the handle closes */
    WELFORD_COUNT_UNSENT = 5,    /* certainly not counted yet */
    WELFORD_COUNT_REFUSED_BY_LIBRARY = 6, /* never accepted */
    WELFORD_COUNT_RECONNECTS = 7,         /* counts connections, not samples */
    /* The values counted for NAME.invalid. Their reports are not among the samples above. */
    WELFORD_COUNT_INVALID = 8,
    WELFORD_COUNT_INVALID_PENDING = 9,   /* of those: the report awaits its acknowledgement */
    WELFORD_COUNT_INVALID_IN_DOUBT = 10, /* of those: the report was lost, or may have been */
    /* Of those in flight or unsent: the samples that wait for a server that the handle has left. */
    WELFORD_COUNT_STRANDED = 11
} welford_counter;

uint64_t welford_count(const welford *handle, welford_counter counter);

/* `counter` is WELFORD_COUNT_ACCEPTED or WELFORD_COUNT_INVALID, and `first` a value that it once
 * had. Returns how many of what it had counted by then still await an acknowledgement. So a program
 * can wait for its earlier samples while it pushes more. */
uint64_t welford_count_pending(const welford *handle, welford_counter counter, uint64_t first,
                               bool with_stranded);

struct welford_refusal {
    const char *reason;  /* such as "not_finite" or "window_full" */
    const char *message; /* about the latest refusal for this reason */
    uint64_t count;
};

/* Lists the refusals of the library and of nodes, with one entry for each reason met. Returns NULL
 * past the last entry. An entry is valid until the next call that changes the handle. */
const struct welford_refusal *welford_refusal_at(const welford *handle, size_t index);

/* ---- Asking ---- */

/* Whether to compare the groups, and which side of them is unusual. */
typedef enum welford_compare {
    WELFORD_COMPARE_NONE = 0,
    WELFORD_COMPARE_BOTH = 1,
    WELFORD_COMPARE_HIGH = 2,
    WELFORD_COMPARE_LOW = 3
} welford_compare;

/* Start from WELFORD_QUERY_INIT, which asks for every series. */
struct welford_query {
    size_t size;             /* of this structure, as the caller was compiled */
    const char *pattern;     /* for the name, with * as the wildcard */
    const char *const *tags; /* "key=pattern" strings that end in a NULL */
    int64_t fresh;           /* not 0: include all that any node has acknowledged */
    int64_t window_ms;       /* only the samples of about this long before the epoch; 0: all */
    int64_t merge;           /* not 0: combine the series of each name */
    const char *const
        *by;         /* keys of tags that end in a NULL: combine the series that agree in them */
    int64_t compare; /* a welford_compare; it needs `by`, and a pattern that matches one name */
    /* A group nearer the median than this share of it is not odd. 0 is the default of 0.01, and
     * WELFORD_ANY_EFFECT is no minimum. */
    double min_effect;
    int64_t top; /* list only the first so many groups of a comparison; 0: all */
    /* What to compare: "mean", "rate" or another figure of welford_statistics from `count` to
     * `last` or from `rate` to `distinct`, or a percentile such as "p50" or "p99.9". NULL is a
     * counter's rate, a set's distinct count, and otherwise the mean. */
    const char *stat;
    const double *quantiles; /* up to 32, each from 0 to 1; with none, 0.5, 0.9 and 0.99 */
    size_t quantile_count;
    int64_t histogram; /* not 0: give each series' histogram */
    /* Only the samples from one time and before another; 0: not given. With only `to_unix_ms`, the
     * span begins `window_ms` before it, or else as early as it can. `from_unix_ms` and `window_ms`
     * exclude each other. The span is widened to whole buckets, as the coverage then states. */
    int64_t from_unix_ms, to_unix_ms;
    int64_t timeline; /* not 0: give each series' buckets */
    int64_t step_ms; /* implies `timeline`, and joins its buckets at the multiples of this in UTC */
};

#define WELFORD_ANY_EFFECT (-1.0)

/* clang-format off */
#define WELFORD_QUERY_INIT \
    {sizeof(struct welford_query), NULL, NULL, 0, 0, 0, NULL, 0, 0, 0, NULL, NULL, 0, 0, 0, 0, 0, 0}
/* clang-format on */

/* It comes in arrays, so it never grows. */
struct welford_span {
    int64_t from_unix_ms, to_unix_ms;
};

/* Reads two times as the command reads --from and --to: RFC 3339, a local date and time, "14:00",
 * "yesterday 02:00" or "3h ago". An end that is NULL gives 0. */
welford_status welford_parse_span(welford *handle, const char *from, const char *to,
                                  struct welford_span *span);

/* A node that has not been in a job yet knows no series. It answers as stale, with an `epoch` and
 * `nodes_reporting` of 0. */
struct welford_coverage {
    uint64_t epoch; /* the high 32 bits count the cluster's restarts, the low 32 the rounds since */
    double age_seconds;
    bool stale;
    uint32_t nodes_reporting, nodes_expected;
    int64_t from_unix_ms, to_unix_ms;
    const char *const *absent; /* names of nodes; ends in a NULL */
    int64_t window_ms;         /* the window that the query asked for */
    bool clipped;              /* the span begins later than the query asked */
    /* The nodes that the rounds are waiting for or going on without; ends in a NULL. */
    const char *const *late;
    /* The share of the expected nodes' time in the span during which they were taking samples. */
    double covered;
    int64_t asked_from_unix_ms, asked_to_unix_ms, step_ms; /* as in the query */
    /* The spans in which the answer may lack samples that the archive has lost, in order. */
    const struct welford_span *gaps;
    size_t gap_count;
    bool no_keeper; /* it is `clipped` because no keeper was in reach */
};

/* These two come in arrays, so they never grow. */
struct welford_quantile {
    double quantile; /* from 0 to 1 */
    double value;
};

struct welford_histogram_bucket {
    double from, to;
    double count; /* the weight of the samples between them */
};

/* One span of a timeline. Its figures are those of welford_statistics, over that span. */
struct welford_bucket {
    int64_t from_unix_ms, to_unix_ms;
    double count, sum, mean, m2;
    double variance, stddev, sample_variance, sample_stddev;
    double min, max;
    double rate, count_rate, last_sum, distinct;
    const struct welford_quantile *quantiles;
    size_t quantile_count;
    double quantiles_covered, quantiles_error;
};

/* A figure that is not known is NaN, as are `m2` and all that follows from it where a sender's
 * histogram is among the samples. A 0.1.0 node gives none from `rate` to `histogram`. */
struct welford_statistics {
    const char *name;
    const char *const *tags; /* "key=value" strings, sorted by key; ends in a NULL */
    double count, sum, mean, m2;
    double variance, stddev;               /* divided by count */
    double sample_variance, sample_stddev; /* divided by count - 1 */
    double min, max, last;
    double score;            /* in a comparison: (value - median) / scale */
    bool odd;                /* the group stands out */
    bool slight;             /* it would be odd, but for the minimum effect */
    bool apart;              /* it belongs to another population than most groups */
    double value;            /* in a comparison: the statistic that was compared */
    double rate, count_rate; /* the sum and the count a second, over the answer's span */
    double last_sum;         /* the sum of `last` over a group's series */
    double distinct;         /* a set's number of different values */
    const struct welford_quantile *quantiles; /* in rising order; NULL if the series has none */
    size_t quantile_count;
    double quantiles_covered; /* the share of `count` that the quantiles are of: 1 if whole */
    double quantiles_error;   /* the relative error that they are within */
    /* The buckets that have samples, in rising order. NULL unless it was asked for and the series
     * has quantiles. */
    const struct welford_histogram_bucket *histogram;
    size_t histogram_size;
    /* The timeline's buckets that have samples, the oldest first. NULL unless it was asked for. */
    const struct welford_bucket *const *buckets;
    size_t bucket_count;
};

/* The value of one of the query's quantiles, such as 0.99. NaN for any other, and if the series has
 * none. */
double welford_quantile_of(const struct welford_statistics *statistics, double quantile);

struct welford_comparison {
    uint64_t left_out;               /* series that lack a tag in `by` */
    bool too_few;                    /* under three groups, so none is odd */
    double median, scale;            /* of the groups' values */
    double between_ss, within_ss, f; /* the one-way analysis of variance */
    double min_effect;
    uint64_t groups, odd_groups, slight_groups, apart_groups; /* also those that `top` cuts off */
    uint32_t populations; /* over 1 if some groups are `apart` */
    /* With exactly two groups, the higher value less the lower; else NaN. The error is also NaN if
     * there are too few samples to tell. */
    double difference, standard_error;
    bool beyond_noise;
    const char *stat;        /* what was compared, such as "mean" or "p99" */
    uint64_t unknown_groups; /* those that have no such statistic; they are not among `groups` */
};

/* Asks the first server that answers. It does not flush. `*answer` is NULL after a failure.
 * `timeout_ms` bounds the wait for each page of the answer, so a long one may take longer in all.
 * With a 0.1.0 node, a `stat` other than the mean is WELFORD_REFUSED, as are `from_unix_ms`,
 * `to_unix_ms` and `step_ms`. */
welford_status welford_ask(welford *handle, const struct welford_query *query, int timeout_ms,
                           welford_answer **answer);

/* These two start a question whose answers welford_ask_next gives: one as from welford_ask, or for
 * a watch one for each new epoch, and about one a second while the node is stale. They do not wait.
 * A handle has one started question, which the next replaces. It has a connection of its own, so
 * the handle can push, ask and delete meanwhile. */
welford_status welford_ask_start(welford *handle, const struct welford_query *query,
                                 int timeout_ms);
welford_status welford_watch_start(welford *handle, const struct welford_query *query,
                                   int timeout_ms);

/* Works on the started question for up to `wait_ms`. WELFORD_OK with a NULL `*answer` means that
 * there is none yet. A caller that has fallen behind a watch skips to the newest answer.
 *
 * A failure ends the question, except that after WELFORD_UNREACHABLE or WELFORD_TIMED_OUT a watch
 * goes on: the next call tries again, after a pause. */
welford_status welford_ask_next(welford *handle, int wait_ms, welford_answer **answer);

/* Ends the started question, if there is one. So does welford_close. */
void welford_ask_stop(welford *handle);

/* An answer owns what these return, and may outlive its handle. Series are sorted by name and tags,
 * or in a comparison the odd ones first and then by score; welford_answer_at returns NULL past the
 * last. The comparison is NULL unless one was asked for. */
const struct welford_coverage *welford_answer_coverage(const welford_answer *answer);
const struct welford_comparison *welford_answer_comparison(const welford_answer *answer);
size_t welford_answer_size(const welford_answer *answer);
const struct welford_statistics *welford_answer_at(const welford_answer *answer, size_t index);
void welford_answer_free(welford_answer *answer);

/* Removes the series that match, as in a query, with all that any node had acknowledged. `deleted`
 * may be NULL. It does not flush. It is sent at most once: after WELFORD_IN_DOUBT it may or may not
 * have taken effect, and after any other failure it has not. */
welford_status welford_delete(welford *handle, const char *pattern, const char *const *tags,
                              int timeout_ms, uint64_t *deleted);

/* Whether the handle's latest delete succeeded and also covered an archive. It has then removed the
 * past of matching series that had expired as well, which `deleted` leaves out. */
bool welford_delete_reached_archive(const welford *handle);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif

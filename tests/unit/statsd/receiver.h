/* A StatsD connection with no socket, for the tests and the fuzzer. */
#pragma once

#include "daemon/statsd/parser/stream.h"

struct receiver {
    struct statsd statsd; /* first, for the hooks */
    struct line_stream stream;
    struct statsd_gauges gauges, *shared_gauges; /* another receiver's, or its own */
    struct intake intake;
    struct snapshot snapshot;
    enum spoken spoken;
    size_t bad_lines;
    struct error latest;
    struct seal *seal;
};

/* The scanners that this CPU runs, fastest first, and then NULL. */
const struct statsd_scanner *const *receiver_scanners(void);

/* A scanner that finds no spelling, so that every line goes through the whole grammar. */
extern const struct statsd_scanner receiver_no_scanner;

/* Makes a receiver with the fastest scanner. */
struct receiver *receiver_new(size_t max_series);

/* Feeds the bytes as one read, or in as few reads as they fit. */
void receiver_read(struct receiver *receiver, struct text bytes);
void receiver_close(struct receiver *receiver);

/* Takes the samples so far into `seal`, and lets a round pass. */
void receiver_seal(struct receiver *receiver);

/* Whether both receivers had the same series with the same bits in their last seals, and the same
 * refusals. */
bool receivers_agreed(const struct receiver *a, const struct receiver *b);

/* Seals both receivers, and returns receivers_agreed. */
bool receivers_agree(struct receiver *a, struct receiver *b);

/* Asserts that no slot stays held. */
void receiver_free(struct receiver *receiver);

/* A StatsD connection with no socket, for the tests and the fuzzer. */
#pragma once

#include "daemon/ingest/statsd_stream.h"

struct receiver {
    struct statsd statsd; /* first, for the hooks */
    struct statsd_stream stream;
    struct statsd_gauges gauges;
    struct intake intake;
    struct snapshot snapshot;
    enum spoken spoken;
    size_t bad_lines;
    struct error latest;
    struct seal *seal;
};

struct receiver *receiver_new(size_t max_series);

/* As one read, or as few as fit. */
void receiver_read(struct receiver *receiver, struct text bytes);
void receiver_close(struct receiver *receiver);

/* Takes the samples so far into `seal`, and lets a round pass. */
void receiver_seal(struct receiver *receiver);

/* Whether both have the same series with the same bits, and the same refusals. It seals them. */
bool receivers_agree(struct receiver *a, struct receiver *b);

/* Asserts that no slot stays held. */
void receiver_free(struct receiver *receiver);

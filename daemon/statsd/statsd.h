/* StatsD in a node: what its workers share, and each worker's parser. statsd_tcp.c and statsd_udp.c
 * bring the bytes. */
#pragma once

#include "daemon/server/connection.h"
#include "daemon/statsd/parser/parser.h"

#define STATSD_BAD_LINES_KEPT 8

struct bad_line {
    char text[256]; /* escaped */
    char sender[PEER_TEXT_SIZE];
    struct error error;
};

struct statsd_node {
    char address[ADDRESS_TEXT_SIZE]; /* empty while --statsd is off */
    struct statsd_udp *udp;          /* NULL likewise */

    pthread_mutex_t gauges_lock;
    struct statsd_gauges gauges;

    pthread_mutex_t bad_lines_lock;
    struct bad_line bad_lines[STATSD_BAD_LINES_KEPT];
    uint64_t bad_line_count;
};

struct statsd_node *statsd_node_new(void);

/* Takes the gauges' readings from the store, which then keeps them. Before the workers start. */
bool statsd_node_store_gauges(struct statsd_node *node, struct store *store, struct error *error);

/* After the workers are freed, and the store's thread has ended. */
void statsd_node_free(struct statsd_node *node);

/* For a status. Any thread may call it. */
Welford__Statsd *statsd_node_describe(struct statsd_node *node, struct arena *arena);

/* The worker's parser, for lines just read from `sender`, an address that must last while they are
 * fed. Follow it with worker_took_samples or worker_took_unacknowledged. */
struct statsd *statsd_parser(struct worker *worker, const char *sender);

/* The worker calls these on its own thread: with its first snapshot, twice a second, and before its
 * last seal. */
void statsd_worker_start(struct worker *worker);
void statsd_worker_tick(struct worker *worker);
void statsd_worker_drain(struct worker *worker);

void statsd_worker_free(struct worker *worker);

/* StatsD over UDP. One worker reads the sockets, so that a sender's gauges keep their order. */
#pragma once

#include "daemon/server/bind.h"
#include "daemon/server/worker.h"

struct statsd_udp;

/* Takes over the bound sockets. Datagrams wait in them until statsd_udp_start. */
struct statsd_udp *statsd_udp_new(struct service *service, struct bound *bound);

/* Begins to read. Call it on the worker's thread, once the worker has a snapshot. */
void statsd_udp_start(struct statsd_udp *udp, struct worker *worker);

/* Reads what waits, until there is no more or no time, and then reads no more. */
void statsd_udp_drain(struct statsd_udp *udp, int64_t deadline_us);

/* Returns how many datagrams the kernel has dropped, and adds the new ones to the node's refusals.
 * Any thread may call it. */
uint64_t statsd_udp_count_drops(struct statsd_udp *udp);

/* Call it after the worker's loop is closed. It does nothing for NULL. */
void statsd_udp_free(struct statsd_udp *udp);

/* StatsD over TCP. */
#pragma once

#include "daemon/server/connection.h"

extern const struct protocol statsd_protocol;

/* Reads what has reached the worker's StatsD connections, until there is no more or no time. */
void statsd_tcp_drain(struct worker *worker, int64_t deadline_us);

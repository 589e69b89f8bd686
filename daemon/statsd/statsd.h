/* StatsD in a node: its settings, what its workers share, and each worker's parser. The bytes come
 * from tcp.c, from udp.c, and from bodies that are pushed over HTTP. */
#pragma once

#include "daemon/server/protocol.h"
#include "daemon/statsd/parser/parser.h"

/* The worker's parser, ready for lines that were just read from `sender`, an address that must last
 * while they are fed. Follow the feeding with worker_took_unacknowledged. */
struct statsd *statsd_parser(struct worker *worker, const char *sender);

/* StatsD over TCP. */
#pragma once

#include "daemon/server/connection.h"

extern const struct connection_hooks statsd_tcp_hooks;

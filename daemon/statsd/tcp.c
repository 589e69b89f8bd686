#include "daemon/statsd/tcp.h"

#include "daemon/server/line_port.h"
#include "daemon/statsd/parser/stream.h"
#include "daemon/statsd/statsd.h"

static void *begin_read(struct connection *connection)
{
    return statsd_parser(connection->worker, connection->peer);
}

static void opened(struct connection *connection)
{
    static const struct line_port port = {"StatsD", &statsd_line_hooks, begin_read};
    line_port_open(connection, &port);
}

const struct connection_hooks statsd_tcp_hooks = {
    LINE_PORT_HOOKS(struct line_connection),
    .opened = opened,
    .has_dated = statsd_has_dated,
};

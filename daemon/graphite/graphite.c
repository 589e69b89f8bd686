/* Graphite's plaintext over TCP: its port, each worker's parser, and its counts in a status. */
#include "daemon/config/values.h"
#include "daemon/graphite/parser/parser.h"
#include "daemon/server/line_port.h"
#include "daemon/server/protocol.h"
#include "daemon/server/status.h"

extern const struct protocol graphite_protocol;

struct graphite_settings {
    struct port port;
};

struct graphite_connection {
    struct line_connection lines;
    struct graphite_sender sender;
};

static struct graphite *parser_of(const struct worker *worker)
{
    return protocol_worker(&graphite_protocol, worker);
}

static void *begin_read(struct connection *connection)
{
    struct graphite_sender *sender = &((struct graphite_connection *)connection)->sender;
    sender->graphite = parser_of(connection->worker);
    worker_begin_feed(connection->worker, connection->peer);
    return sender;
}

static void opened(struct connection *connection)
{
    static const struct line_port port = {"Graphite", &graphite_line_hooks, begin_read};
    line_port_open(connection, &port);
}

static void describe(struct service *service, Welford__Status *status, struct arena *arena)
{
    const struct graphite_settings *settings = protocol_settings(&graphite_protocol, service);
    const struct graphite_counts *counts = protocol_node(&graphite_protocol, service);
    if (settings->port.address.port == 0)
        return;
    struct address own = settings->port.address;
    own.port = (uint16_t)(own.port + service->seat->port_offset);
    char address[ADDRESS_TEXT_SIZE];
    address_format(&own, address);
    Welford__Source *source = status_add_source(status, arena);
    source->kind = "graphite";
    source->target = arena_copy_string(arena, address);
    source->points = counts->lines;
    status->non_numeric_points += counts->without_value;
}

static void start(struct worker *worker)
{
    graphite_init(parser_of(worker), &worker->feed,
                  protocol_node(&graphite_protocol, worker->service));
}

static void sweep(struct worker *worker)
{
    series_cache_sweep(&parser_of(worker)->points.cache, &worker->feed);
}

static void stop(struct worker *worker)
{
    graphite_free(parser_of(worker));
}

static const struct config_option options[] = {
    {"graphite", "HOST:PORT", "take Graphite's plaintext here, over TCP", &value_port_or_off,
     offsetof(struct graphite_settings, port), .by_default = "off"},
    {0},
};

static const struct connection_hooks hooks = {
    LINE_PORT_HOOKS(struct graphite_connection),
    .opened = opened,
    .has_dated = graphite_has_dated,
};

const struct protocol graphite_protocol = {
    .options = {"Graphite", options, sizeof(struct graphite_settings)},
    .node_size = sizeof(struct graphite_counts),
    .worker_size = sizeof(struct graphite),
    .connection = &hooks,
    .describe = describe,
    .start = start,
    .tick = sweep,
    .stop = stop,
};

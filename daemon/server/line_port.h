/* The connections of a protocol that takes lines over TCP and acknowledges nothing, as StatsD and
 * Graphite do. A client that speaks another of the node's protocols is told so. */
#pragma once

#include "daemon/intake/line_stream.h"
#include "daemon/server/connection.h"

struct line_port {
    const char *name; /* of the protocol, for messages */
    const struct line_hooks *hooks;
    /* Sets the worker's time, and returns its parser, ready for this connection's lines. */
    void *(*begin_read)(struct connection *connection);
};

struct line_connection {
    struct connection connection;
    const struct line_port *port;
    struct line_stream stream;
};

/* The protocol's hook `opened` calls this. */
void line_port_open(struct connection *connection, const struct line_port *port);

uv_buf_t line_port_space(struct connection *connection);
void line_port_bytes(struct connection *connection, struct text bytes);
void line_port_ended(struct connection *connection);
void line_port_closed(struct connection *connection);

/* The members of the protocol's connection_hooks, other than `opened` and `has_dated`. `type` is
 * struct line_connection, or a struct that starts with one. */
#define LINE_PORT_HOOKS(type)                                                                      \
    .size = sizeof(type), .space = line_port_space, .bytes = line_port_bytes,                      \
    .ended = line_port_ended, .closed = line_port_closed

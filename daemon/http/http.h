/* HTTP in a node. Each worker has a libmicrohttpd server of its own, driven from its loop. */
#pragma once

#include "daemon/server/protocol.h"

extern const struct protocol http_protocol;

struct http_settings {
    struct port port;
    struct config_patterns hosts; /* the further names that the node answers to */
};

/* Gives libmicrohttpd the descriptor. A `refusal` is the answer to the client's first request. */
void http_adopt(struct worker *worker, int descriptor, const struct error *refusal);

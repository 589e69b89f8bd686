/* Define messages, which tell the node the key of each series id on a connection. */
#pragma once

#include "client/lib/connection.h"
#include "client/lib/registry.h"

/* Queues one Define, of bounded size, if any id is not yet defined on the connection. */
enum io define_queue(struct connection *connection, struct registry *registry);

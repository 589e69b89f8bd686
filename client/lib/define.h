/* Tells a connection the keys of its ids. */
#pragma once

#include "client/lib/connection.h"
#include "client/lib/registry.h"

/* Queues one Define, of bounded size, if any id lacks one. */
enum io define_queue(struct connection *connection, struct registry *registry);

/* Define messages, which tell the node the key of each series id on a connection. */
#pragma once

#include "client/lib/connection.h"
#include "client/lib/registry.h"

/* Queues one Define, of bounded size, if any id is not yet defined on the connection.
 *
 * The registry keeps track of that for the connection that takes new batches, which passes NULL for
 * `next_id`. Any other connection sends only batches whose ids cannot change, and needs no more
 * than to count through the ids in `*next_id`. */
enum io define_queue(struct connection *connection, struct registry *registry, uint32_t *next_id);

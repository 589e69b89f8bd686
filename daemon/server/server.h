/* All that faces a node's clients: its listeners and its workers. */
#pragma once

#include "daemon/server/listener.h"

/* A server that is all zero has nothing open, and may be stopped and freed. */
struct server {
    struct service service;
    VEC(struct listener *) listeners; /* one for each address, in the order of the protocols */
};

/* Opens the protocols, binds their ports and starts the workers. Call it before store_start.
 * `protocols` ends in NULL, and `config` was read with their options. */
bool server_open(struct server *server, const struct protocol *const *protocols,
                 const struct config *config, const struct seat *seat, struct cluster *cluster,
                 struct store *store, struct error *error);

/* Any thread may call these two. They take over what they are given. */
void server_work(struct server *server, struct work work);
void server_committed(struct server *server, struct seal *seal);

/* Any thread may call it. Each worker gets a copy, before any connection that is accepted later. */
void server_reload(struct server *server, const struct reloadable *reloaded);

/* The rest is for the main thread. server_start begins to accept connections, so call it only once
 * the workers have been given a snapshot. */
void server_start(struct server *server, uv_loop_t *loop);
void server_stop_listening(struct server *server);
void server_stop(struct server *server);

/* Call it after the store's thread has ended and the main loop is closed. */
void server_free(struct server *server);

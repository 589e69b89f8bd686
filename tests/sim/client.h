/* The native protocol between a model client (client.c) and a worker (worker.c). Messages keep
 * their order, and those in flight still arrive after the client has given the connection up. */
#pragma once

#include "tests/sim/rank.h"

struct connection {
    struct client *client;
    struct rank *rank;
    int64_t up_us, down_us;

    /* The hello sets these, and the worker updates them for the welcome. */
    uint64_t store, stream;
    bool resumed;

    /* Only the worker uses these. */
    struct worker *worker;
    uint64_t hello;          /* the place of its hello among the rank's, from 1 */
    struct session *session; /* NULL once closed */
    VEC(size_t) in_flight;   /* batches, by their place in the ledger */
};

/* Events for the rank. A batch's `number` is that in its stream. */
void worker_on_hello(struct world *world, const struct event *event);
void worker_on_batch(struct world *world, const struct event *event);
void worker_on_goodbye(struct world *world, const struct event *event);
void worker_on_close(struct world *world, const struct event *event);
void connection_free(struct connection *connection);

/* Events for the client. `number` is the last batch that they acknowledge. */
void client_on_welcome(struct world *world, const struct event *event);
void client_on_ack(struct world *world, const struct event *event);
void client_on_close(struct world *world, const struct event *event);

/* The rank has begun to serve. */
void clients_connect(struct rank *rank);
/* The rank has ended. */
void clients_disconnect(struct rank *rank);
void client_free(struct client *client);

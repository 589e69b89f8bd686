/* A protocol: one way into a node. The server knows protocols only through this struct, and
 * app/protocols.c lists them. CONTRIBUTING.md shows how to write one.
 *
 * A protocol has up to four kinds of state. The server allocates each, all zero, and frees it: its
 * settings, what the node's workers share, each worker's own, and each connection's.
 *
 * Every hook is optional. They are called whether or not the protocol's port is off. */
#pragma once

#include "daemon/server/connection.h"

struct protocol {
    struct option_table options;
    size_t node_size, worker_size;

    /* To take TCP connections. Its settings then start with the struct port to listen on. */
    const struct connection_hooks *connection;
    /* To take bodies that are pushed over HTTP, and to serve other paths there: see http/decoder.h
     * and http/routes.h. Each list ends in NULL. */
    const struct decoder *const *decoders;
    const struct route *const *routes;

    /* Prepares the node's state, before any worker runs. A failure keeps the job from starting. */
    bool (*open)(struct service *service, struct error *error);
    /* Adds to the answer of `welford status`. Any worker may call it, and so does the main thread,
     * four times a second. A Source's `error` becomes a warning on every node, so it should have no
     * time or count in it. */
    void (*describe)(struct service *service, Welford__Status *status, struct arena *arena);
    /* Releases what the node's state holds, after every thread has ended. It follows each call of
     * `open`, also a failed one. */
    void (*close)(struct service *service);

    /* Each worker calls the next five on its own thread, and `start` first: samples may now be
     * added. */
    void (*start)(struct worker *worker);
    /* Twice a second. */
    void (*tick)(struct worker *worker);
    /* The store has committed one of this worker's seals, with the marks that the protocol put in
     * it. Samples that were added since are not committed yet: see worker_flush. */
    void (*committed)(struct worker *worker, const struct seal *seal);
    /* The worker's `in_force` is new: end what a client's token no longer allows. */
    void (*reloaded)(struct worker *worker);
    /* The node is stopping, and this is the last chance to add samples. */
    void (*drain)(struct worker *worker);
    /* The main thread calls this for each worker that started, to release what its state holds. The
     * worker's connections are closed and its thread has ended, but its intake and its loop are
     * still there. */
    void (*stop)(struct worker *worker);
};

/* Calls `hook` of each protocol that has one, in the order of the table. */
#define PROTOCOLS_CALL(service, hook, ...)                                                         \
    for (const struct protocol *const *each = (service)->protocols; *each; each++)                 \
        if ((*each)->hook)                                                                         \
    (*each)->hook(__VA_ARGS__)

static inline size_t protocol_place(const struct protocol *protocol, const struct service *service)
{
    size_t place = 0;
    while (service->protocols[place] != protocol)
        place++;
    return place;
}

static inline const void *protocol_settings(const struct protocol *protocol,
                                            const struct service *service)
{
    return service->config->protocol_settings.at[protocol_place(protocol, service)];
}

/* The `node_size` bytes that the workers share. The protocol does its own locking. */
static inline void *protocol_node(const struct protocol *protocol, const struct service *service)
{
    return service->protocol_states.at[protocol_place(protocol, service)];
}

/* The `worker_size` bytes that only this worker uses. */
static inline void *protocol_worker(const struct protocol *protocol, const struct worker *worker)
{
    return worker->protocol_states.at[protocol_place(protocol, worker->service)];
}

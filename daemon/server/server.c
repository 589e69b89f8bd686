#include "daemon/server/server.h"

#include <sys/resource.h>

#include "daemon/base/log.h"
#include "daemon/base/system.h"
#include "daemon/server/bind.h"
#include "daemon/server/protocol.h"

/* Descriptors that clients may not take, as MPI, the stores and the loops need them. */
#define RESERVED_DESCRIPTORS 128
#define DESCRIPTORS_A_WORKER 6
#define ARCHIVE_DESCRIPTORS 128 /* and one for each day */

static unsigned connections_allowed(const struct config *config)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    getrlimit(RLIMIT_NOFILE, &limit);
    rlim_t reserved =
        RESERVED_DESCRIPTORS + LISTENER_MAX_REFUSING + DESCRIPTORS_A_WORKER * config->threads;
    if (config->state_dir)
        reserved += ARCHIVE_DESCRIPTORS + (rlim_t)(config->archive_ms / DAY_MS);
    if (limit.rlim_cur >= reserved + config->max_connections)
        return config->max_connections;
    unsigned allowed = limit.rlim_cur > reserved ? (unsigned)(limit.rlim_cur - reserved) : 1;
    log_warning("the limit of %lu descriptors allows %u connections, not --max-connections %u",
                limit.rlim_cur, allowed, config->max_connections);
    return allowed;
}

static bool listen_on(struct server *server, const struct protocol *protocol, struct error *error)
{
    const struct port *port = protocol_settings(protocol, &server->service);
    if (!protocol->connection || port->address.port == 0)
        return true;
    struct bound bound;
    if (!bind_all(&bound, SOCK_STREAM, port, &server->service, error))
        return false;
    for (size_t i = 0; i < bound.descriptors.count; i++)
        vec_push(&server->listeners, listener_new(&server->service, protocol->connection,
                                                  bound.descriptors.at[i], bound.address));
    vec_free(&bound.descriptors);
    return true;
}

static bool open_protocol(struct server *server, const struct protocol *protocol,
                          struct error *error)
{
    if (!listen_on(server, protocol, error))
        return false;
    vec_push(&server->service.protocol_states, must_zalloc(protocol->node_size));
    return !protocol->open || protocol->open(&server->service, error);
}

bool server_open(struct server *server, const struct protocol *const *protocols,
                 const struct config *config, const struct seat *seat, struct cluster *cluster,
                 struct store *store, struct error *error)
{
    struct store_status status;
    store_status(store, &status);
    struct service *service = &server->service;
    *service = (struct service){
        protocols,
        config,
        seat,
        cluster,
        store,
        .store_id = status.id,
        .durable = status.path != NULL,
        .started_us = clock_monotonic_us(),
        .max_connections = connections_allowed(config),
    };
    refusals_init(&service->refusals);
    if (!feeding_open(&service->feeding, store, error))
        return false;
    for (; *protocols; protocols++)
        if (!open_protocol(server, *protocols, error))
            return false;
    service->workers = must_alloc(config->threads * sizeof(struct worker *));
    for (unsigned i = 0; i < config->threads; i++)
        service->workers[i] = worker_start(service, i);
    return true;
}

static unsigned worker_count(const struct server *server)
{
    return server->service.workers ? server->service.config->threads : 0;
}

void server_work(struct server *server, struct work work)
{
    struct worker **workers = server->service.workers;
    if (work.kind == WORK_RESULT || work.kind == WORK_REPLY) {
        worker_post(workers[work.command_id >> COMMAND_WORKER_SHIFT],
                    (struct worker_letter){LETTER_WORK, .work = work});
        return;
    }
    /* A client that does not resend may have sent all and left before it was accepted. */
    for (size_t i = 0; work.kind == WORK_DRAIN && i < server->listeners.count; i++)
        if (!server->listeners.at[i]->hooks->clients_resend)
            listener_accept_waiting(server->listeners.at[i]);
    for (unsigned i = 0; i < worker_count(server); i++) {
        if (work.snapshot)
            snapshot_hold(work.snapshot);
        worker_post(workers[i], (struct worker_letter){LETTER_WORK, .work = work});
    }
    work_free(&work);
}

void server_committed(struct server *server, struct seal *seal)
{
    worker_post(server->service.workers[seal->worker],
                (struct worker_letter){LETTER_COMMITTED, .seal = seal});
}

void server_reload(struct server *server, const struct reloadable *reloaded)
{
    for (unsigned i = 0; i < worker_count(server); i++)
        worker_post(server->service.workers[i],
                    (struct worker_letter){LETTER_RELOAD, .reloaded = reloadable_copy(reloaded)});
}

void server_start(struct server *server, uv_loop_t *loop)
{
    for (size_t i = 0; i < server->listeners.count; i++)
        listener_start(server->listeners.at[i], loop);
}

void server_stop_listening(struct server *server)
{
    for (size_t i = 0; i < server->listeners.count; i++)
        listener_close(server->listeners.at[i]);
}

void server_stop(struct server *server)
{
    server_stop_listening(server);
    for (unsigned i = 0; i < worker_count(server); i++)
        worker_post(server->service.workers[i], (struct worker_letter){.kind = LETTER_STOP});
    for (unsigned i = 0; i < worker_count(server); i++)
        worker_join(server->service.workers[i]);
}

void server_free(struct server *server)
{
    for (unsigned i = 0; i < worker_count(server); i++)
        worker_free(server->service.workers[i]);
    free(server->service.workers);
    for (size_t i = 0; i < server->listeners.count; i++)
        free(server->listeners.at[i]);
    vec_free(&server->listeners);
    struct service *service = &server->service;
    for (size_t i = 0; i < service->protocol_states.count; i++) {
        if (service->protocols[i]->close)
            service->protocols[i]->close(service);
        free(service->protocol_states.at[i]);
    }
    vec_free(&service->protocol_states);
    feed_memory_free(&service->feeding.memory);
}

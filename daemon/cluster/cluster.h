/* The cluster's thread. It makes every MPI call and drives this rank's tree/ node, which alone
 * writes the replica. Other threads reach it by mail. */
#pragma once

#include "daemon/base/pulse.h"
#include "daemon/store/store.h"
#include "daemon/transport/seat.h"

/* Commands that one node has on their way at once. */
#define CLUSTER_MAX_COMMANDS 64
#define CLUSTER_MAX_COMMAND_BYTES (32u << 10)

/* Called on the cluster's thread. */
struct cluster_hooks {
    void *context;
    /* Opens the store and the listeners; the job starts if every rank could. */
    bool (*open)(void *context, const struct seat *seat, struct store **store, struct error *error);
    /* Takes over WORK_SEAL, WORK_PUBLISH, WORK_RESULT and WORK_DRAIN. For a WORK_SEAL each worker
     * passes one barrier through the store. */
    void (*serve)(void *context, struct work work);
    void (*count)(void *context, uint64_t *samples, uint64_t *refused);
    /* Called as the rank moves on. The thread may then be silent for as long as others take. */
    void (*joined)(void *context);
    void (*leaving)(void *context, int status);
    void (*left)(void *context);

    /* On the store's thread, once the tree has the seal's series. Takes over the seal. */
    void (*committed)(void *context, struct seal *seal);
    struct pulse *cluster_pulse, *store_pulse;
};

struct cluster;

/* `config` must outlive it. */
struct cluster *cluster_new(const struct config *config, const struct cluster_hooks *hooks);
void cluster_start(struct cluster *cluster);

/* Any thread may call these four. */
void cluster_count_traffic(const struct cluster *cluster, uint64_t *messages, uint64_t *bytes);
void cluster_drain(struct cluster *cluster);
/* A snapshot whose fresh_ticket has reached the result answers the query. */
uint64_t cluster_ask_fresh(struct cluster *cluster);
bool cluster_command(struct cluster *cluster, uint64_t command_id, const Welford__Request *request,
                     struct error *error);

/* After `left`: ends this thread and the store's. */
void cluster_stop(struct cluster *cluster);

/* No snapshot may be held. */
void cluster_free(struct cluster *cluster);

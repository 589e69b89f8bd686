/* The cluster's thread. It runs the transport and drives the node (tree/node.h), which alone
 * writes the replica. Other threads reach it through its mailbox. It owns the store from the
 * `open` hook on, and starts and stops the store's thread and the archive's. */
#pragma once

#include "daemon/base/pulse.h"
#include "daemon/series/call.h"
#include "daemon/store/store.h"
#include "daemon/transport/seat.h"

/* A lasting node's exit status after a drain of the whole cluster, so that it is not restarted. */
#define EXIT_CLUSTER_STOPPED 3

/* The most commands of one node that may wait for their results at once. */
#define CLUSTER_MAX_COMMANDS 64
#define CLUSTER_MAX_COMMAND_BYTES (32u << 10)

/* How the cluster reaches the rest of the daemon. All but `committed` are called on the cluster's
 * thread. */
struct cluster_hooks {
    void *context;
    /* The first makes ready what a restore needs, and the second opens the store and the listeners.
     * The start goes on after each only if every rank could. */
    bool (*prepare)(void *context, const struct seat *seat, struct error *error);
    bool (*open)(void *context, const struct seat *seat, struct store **store, struct error *error);
    /* Takes over WORK_SEAL, WORK_PUBLISH, WORK_RESULT, WORK_REPLY and WORK_DRAIN. For a WORK_SEAL
     * each worker passes one barrier through the store. */
    void (*serve)(void *context, struct work work);
    /* Gives the numbers of samples that the node has taken and refused, for its health. */
    void (*count)(void *context, uint64_t *samples, uint64_t *refused);
    /* These mark the rank's progress: every rank could start; it is about to leave the job, with
     * this exit status; it has left. Before `joined` and after `leaving`, the thread may be silent
     * for as long as the other ranks take. */
    void (*joined)(void *context);
    void (*leaving)(void *context, int status);
    void (*left)(void *context);

    /* Called on the store's thread, once the seal is committed and its series are posted to the
     * cluster's thread. Takes over the seal. */
    void (*committed)(void *context, struct seal *seal);
    struct pulse *cluster_pulse, *store_pulse;
};

struct cluster;

/* `config` must outlive the cluster. */
struct cluster *cluster_new(const struct config *config, const struct cluster_hooks *hooks);
void cluster_start(struct cluster *cluster);

/* Any thread may call those down to cluster_command. */
void cluster_count_traffic(const struct cluster *cluster, uint64_t *messages, uint64_t *bytes);
void cluster_drain(struct cluster *cluster);
/* Stops a lasting node, and no other. */
void cluster_stop_node(struct cluster *cluster);
/* These two send copies, for node_set_condition and node_expect. */
void cluster_set_condition(struct cluster *cluster, const Piece__Condition *condition);
void cluster_expect(struct cluster *cluster, const config_names *hosts);
/* The memory of the node's old samples (series/backlog.h) that no round has taken. A worker tells
 * of those that it takes with cluster_expect_old, and its seals then carry that number. */
size_t cluster_old_bytes(const struct cluster *cluster);
void cluster_expect_old(struct cluster *cluster, size_t bytes);
/* Returns a ticket for a fresh query. A snapshot whose fresh_ticket has reached it answers the
 * query. */
uint64_t cluster_ask_fresh(struct cluster *cluster);
/* Returns the way to send calls. A WORK_REPLY with a call's id brings its reply. */
struct switchboard cluster_switchboard(struct cluster *cluster);
/* Sends a copy of the request to the root, and a WORK_RESULT with this id answers it. Fails if
 * CLUSTER_MAX_COMMANDS are waiting already. */
bool cluster_command(struct cluster *cluster, uint64_t command_id, const Welford__Request *request,
                     struct error *error);

/* Ends the cluster's thread, the store's and the archive's. Call it after the `left` hook. Returns
 * false if the archive is stuck on its disk. The process must then end without cluster_free. */
bool cluster_stop(struct cluster *cluster);

/* Every snapshot must have been released, except those that the store and the mailbox hold. */
void cluster_free(struct cluster *cluster);

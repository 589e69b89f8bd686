/* How a node reaches its jobs. There are two forms: the node is itself an MPI rank (direct.c), or
 * it has a socket to which each job's relay connects (relayed.c). Only the cluster's thread calls a
 * transport. */
#pragma once

#include "daemon/transport/key_file.h"
#include "daemon/transport/seat.h"
#include "daemon/tree/node.h"

struct transport {
    /* Waits for the other ranks, if there are any, and returns whether every one could start. */
    bool (*agree)(struct transport *transport, bool could_start);
    /* Returns once the descriptor `bell` can be read, there may be something to poll, or it is
     * `due_us` on the monotonic clock. Nothing has happened for the last `quiet_us`. */
    void (*wait)(struct transport *transport, int bell, int64_t quiet_us, int64_t due_us);
    /* Moves pieces, and tells the node of those that have arrived and of jobs that begin or are
     * lost. Returns whether anything happened. */
    bool (*poll)(struct transport *transport, struct node *node);
    /* Takes over the hold on `piece`. */
    void (*send)(struct transport *transport, int rank, struct piece *piece);
    /* Does WORK_LEAVE. */
    void (*leave)(struct transport *transport);
    /* Finishes the sends, leaves any job, and frees the transport. */
    void (*close)(struct transport *transport);

    struct traffic *traffic;
    struct key_file *key_file; /* a lasting node's, if it has a key */
};

/* The pieces sent and received. Any thread may read them. */
struct traffic {
    _Atomic uint64_t messages, bytes;
};

static inline void traffic_count(struct traffic *traffic, const struct piece *piece)
{
    traffic->messages++;
    traffic->bytes += piece->size;
}

/* Returns a launcher's status of the node, as a piece of the kind PIECE_STATUS. */
struct describer {
    struct piece *(*describe)(void *context);
    void *context;
};

/* Both fill in `seat` and return whether they could open. They set `transport` even if not, since
 * the caller must still agree and close. `config` must outlive it. */
bool direct_open(struct transport **transport, const struct config *config, struct seat *seat,
                 struct error *error);
bool relayed_open(struct transport **transport, const struct config *config, struct seat *seat,
                  struct describer describer, struct error *error);

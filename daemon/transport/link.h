/* Pieces between ranks, over non-blocking MPI. Only the cluster's thread calls this. */
#pragma once

#include <mpi.h>

#include "daemon/series/topology.h"
#include "daemon/tree/node.h"

struct transfer {
    MPI_Request request;
    struct piece *piece;
};

/* The transfers one way with one neighbour. They end in order, and hold up no other's. */
struct transfer_queue {
    int rank;
    VEC(struct transfer) transfers; /* the oldest first */
    size_t begun;                   /* of the sends; the rest wait for their turn */
};

struct transfer_queues {
    struct transfer_queue at[TOPOLOGY_MAX_CHILDREN + 1];
    size_t count;
};

/* All zero is empty. */
struct link {
    struct transfer_queues sends, receives;
    size_t unfinished;
    bool recovered;                   /* from then on no send waits for its turn */
    _Atomic uint64_t messages, bytes; /* both ways; any thread may read them */
};

/* Takes over the hold on `piece`. */
void link_send(struct link *link, int rank, struct piece *piece);

/* Moves the transfers on, and gives `node` the pieces that arrived. True if any began or ended. */
bool link_poll(struct link *link, struct node *node);

static inline bool link_is_busy(const struct link *link)
{
    return link->unfinished > 0;
}

/* It must not be busy. */
void link_free(struct link *link);

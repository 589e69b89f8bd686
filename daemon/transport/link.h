/* Carries pieces between neighbours in the tree, over non-blocking MPI. Only the cluster's thread
 * calls it. The link holds each piece until its transfer has ended. */
#pragma once

#include <mpi.h>

#include "daemon/series/topology.h"
#include "daemon/tree/node.h"

struct transfer {
    MPI_Request request;
    struct piece *piece;
};

/* The sends to one neighbour, or the receives from it. They end in order. Each neighbour has its
 * own queues, so that a slow one holds up no other. */
struct transfer_queue {
    int rank;
    VEC(struct transfer) transfers; /* the oldest first */
    size_t begun; /* how many sends MPI has been given; the rest wait for their turn */
};

struct transfer_queues {
    struct transfer_queue at[TOPOLOGY_MAX_CHILDREN + 1];
    size_t count;
};

/* A zeroed link is ready for use. */
struct link {
    struct transfer_queues sends, receives;
    size_t unfinished;
    /* Set once recovery is over. From then on, every send goes to MPI at once. */
    bool recovered;
    _Atomic uint64_t messages, bytes; /* sent and received; any thread may read them */
};

/* Takes over the hold on `piece`. */
void link_send(struct link *link, int rank, struct piece *piece);

/* Advances the transfers, and gives `node` the pieces that have arrived, or drops them if it is
 * NULL. Returns whether any transfer began or ended. */
bool link_poll(struct link *link, struct node *node);

static inline bool link_is_busy(const struct link *link)
{
    return link->unfinished > 0;
}

/* The link must not be busy. */
void link_free(struct link *link);

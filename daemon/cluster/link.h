/* Pieces between ranks, over non-blocking MPI. Only the cluster's thread calls this. */
#pragma once

#include <mpi.h>

#include "daemon/tree/node.h"

struct transfer {
    MPI_Request request;
    struct piece *piece;
    int rank;
};

/* All zero is empty. */
struct link {
    VEC(struct transfer) sends, receives; /* the oldest first */
    _Atomic uint64_t messages, bytes;     /* of both; any thread may read them */
};

/* Takes over the hold on `piece`. */
void link_send(struct link *link, int rank, struct piece *piece);

/* Moves the transfers on, and gives `node` the pieces that arrived. True if any began or ended. */
bool link_poll(struct link *link, struct node *node);

static inline bool link_is_busy(const struct link *link)
{
    return link->sends.count > 0 || link->receives.count > 0;
}

/* It must not be busy. */
void link_free(struct link *link);

/* Carries pieces between neighbours in the tree, through a channel for each, over non-blocking MPI.
 * Only the thread that began MPI calls it. */
#pragma once

#include <mpi.h>

#include "daemon/transport/channel.h"

struct transfer {
    struct piece *message; /* NULL until it has begun */
    MPI_Request request;
    /* A receive waits for its turn as these two. */
    MPI_Message matched;
    MPI_Status status;
};

/* Each neighbour has its own queues, so that a slow one holds up no other. Transfers end in order,
 * and the oldest is the first. */
struct peer {
    int rank;
    struct channel *channel;
    VEC(struct transfer) sends, receives;
    size_t receives_begun;
};

/* A zeroed link has no neighbours. */
struct link {
    VEC(struct peer) peers;
    struct pool *pool; /* for large pieces and messages, or NULL */
    bool recovered;    /* set by the first contribution */
};

/* Call it on the thread that will poll, so that its short sleeps are short. */
void link_prepare_thread(void);

/* Begins the handshakes with all of this rank's neighbours at once. */
void link_open(struct link *link, const Piece__Join *join, const struct credentials *credentials);

/* Takes over the hold on `piece`. */
void link_send(struct link *link, int rank, struct piece *piece);

/* Advances the transfers, and gives `receive` the pieces that have arrived. It tries harder if
 * pieces are expected soon. Returns whether any transfer began or ended. What the link cannot trust
 * it does not pass on: `receive` gets a PIECE_END with the cause, as if from a neighbour. */
bool link_poll(struct link *link, bool is_expecting, piece_receiver *receive, void *context);

/* How long to sleep before the next poll in a job of this size, after `quiet_us` with no event. */
int64_t link_sleep_us(uint32_t size, int64_t quiet_us);

/* Finishes the transfers, drops what arrives meanwhile, and frees the link. */
void link_close(struct link *link);

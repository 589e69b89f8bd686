/* Carries pieces between neighbours in the tree, over non-blocking MPI. Only the thread that
 * began MPI calls it. The link holds each piece until its transfer has ended. */
#pragma once

#include <mpi.h>

#include "daemon/series/topology.h"
#include "daemon/transport/pool.h"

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
    struct pool *pool; /* to receive into, or NULL */
    size_t unfinished;
    /* Set by the first contribution. From then on, every send goes to MPI at once. */
    bool recovered;
};

/* Takes over the hold on `piece`. */
typedef void link_receiver(void *context, int from, struct piece *piece);

/* Call it on the thread that will poll, so that its short sleeps are short. */
void link_prepare_thread(void);

/* Takes over the hold on `piece`. */
void link_send(struct link *link, int rank, struct piece *piece);

/* Advances the transfers, and gives `receive` the pieces that have arrived. It tries harder if
 * pieces are expected soon. Returns whether any transfer began or ended. */
bool link_poll(struct link *link, bool is_expecting, link_receiver *receive, void *context);

/* How long to sleep before the next poll in a job of this size, after `quiet_us` with no event. */
int64_t link_sleep_us(uint32_t size, int64_t quiet_us);

/* Finishes the transfers, drops what arrives meanwhile, and frees the link. */
void link_close(struct link *link);

#include "daemon/cluster/link.h"

#include "daemon/tree/topology.h"

/* The analyser's MPI checker cannot follow a request that is kept in a list. */
/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker) */

static void count_piece(struct link *link, const struct piece *piece)
{
    link->messages++;
    link->bytes += piece->size;
}

void link_send(struct link *link, int rank, struct piece *piece)
{
    struct transfer send = {.piece = piece, .rank = rank};
    MPI_Isend(piece->data, (int)piece->size, MPI_BYTE, rank, (int)piece->kind, MPI_COMM_WORLD,
              &send.request);
    vec_push(&link->sends, send);
    count_piece(link, piece);
}

static bool begin_receive(struct link *link)
{
    int found, size;
    MPI_Message message;
    MPI_Status status;
    MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &message, &status);
    if (!found)
        return false;
    MPI_Get_count(&status, MPI_BYTE, &size);
    struct transfer receive = {.piece = piece_new((enum piece_kind)status.MPI_TAG, (size_t)size),
                               .rank = status.MPI_SOURCE};
    MPI_Imrecv(receive.piece->data, size, MPI_BYTE, &message, &receive.request);
    vec_push(&link->receives, receive);
    count_piece(link, receive.piece);
    return true;
}

/* A rank's transfers end in order, and one that is stuck holds up no other rank's. */
struct stuck_ranks {
    int at[TOPOLOGY_MAX_CHILDREN + 1], count;
};

static bool has_ended(struct transfer *transfer, struct stuck_ranks *stuck)
{
    for (int i = 0; i < stuck->count; i++)
        if (stuck->at[i] == transfer->rank)
            return false;
    int ended;
    MPI_Test(&transfer->request, &ended, MPI_STATUS_IGNORE);
    if (!ended)
        stuck->at[stuck->count++] = transfer->rank;
    return ended;
}

/* Without a node the pieces are dropped. Returns how many transfers are left. */
static size_t end_transfers(struct transfer *transfers, size_t count, struct node *node)
{
    struct stuck_ranks stuck = {0};
    size_t left = 0;
    for (size_t i = 0; i < count; i++) {
        if (!has_ended(&transfers[i], &stuck))
            transfers[left++] = transfers[i];
        else if (node)
            node_receive(node, transfers[i].rank, transfers[i].piece);
        else
            piece_release(transfers[i].piece);
    }
    return left;
}

bool link_poll(struct link *link, struct node *node)
{
    bool began = false;
    while (begin_receive(link))
        began = true;
    size_t before = link->sends.count + link->receives.count;
    link->sends.count = end_transfers(link->sends.at, link->sends.count, NULL);
    link->receives.count = end_transfers(link->receives.at, link->receives.count, node);
    return began || link->sends.count + link->receives.count < before;
}

/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

void link_free(struct link *link)
{
    vec_free(&link->sends);
    vec_free(&link->receives);
}

#include "daemon/transport/link.h"

#include <assert.h>
#include <sys/prctl.h>
#include <unistd.h>

/* MPI has no descriptor to wait on. A rank sleeps for a quarter of the time that nothing has
 * happened, so polling delays a message by at most that share, and an idle rank rarely wakes. */
#define MIN_SLEEP_US 50
#define MAX_SLEEP_US 20000
#define ALONE_SLEEP_US 400000
#define TIMER_SLACK_NS 5000UL /* the default would double the shortest sleep */
/* Open MPI can take several calls to move one message. */
#define BUSY_POLLS 16
#define IDLE_POLLS 3

/* The most sends to one neighbour that MPI is given during recovery. Open MPI takes a buffer for
 * each send that it holds, and never frees one, so the pieces of a long log wait in the queue. A
 * round has few enough pieces, and would be slower for waiting. */
#define RECOVERY_SENDS 16

/* The analyser's MPI checker cannot follow a request that is kept in a list. */
/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker) */

static struct transfer_queue *queue_of(struct transfer_queues *queues, int rank)
{
    for (size_t i = 0; i < queues->count; i++)
        if (queues->at[i].rank == rank)
            return &queues->at[i];
    assert(queues->count < LENGTH(queues->at));
    queues->at[queues->count].rank = rank;
    return &queues->at[queues->count++];
}

static struct transfer *add_transfer(struct link *link, struct transfer_queue *queue,
                                     struct piece *piece)
{
    link->unfinished++;
    link->recovered |= piece->kind == PIECE_CONTRIBUTION;
    vec_push(&queue->transfers, (struct transfer){.piece = piece});
    return &queue->transfers.at[queue->transfers.count - 1];
}

static void begin_sends(const struct link *link, struct transfer_queue *queue)
{
    size_t most = link->recovered ? SIZE_MAX : RECOVERY_SENDS;
    while (queue->begun < size_min(queue->transfers.count, most)) {
        struct transfer *send = &queue->transfers.at[queue->begun++];
        MPI_Isend(send->piece->data, (int)send->piece->size, MPI_BYTE, queue->rank,
                  (int)send->piece->kind, MPI_COMM_WORLD, &send->request);
    }
}

void link_send(struct link *link, int rank, struct piece *piece)
{
    struct transfer_queue *queue = queue_of(&link->sends, rank);
    add_transfer(link, queue, piece);
    begin_sends(link, queue);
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
    struct piece *piece = pool_piece_new(link->pool, (enum piece_kind)status.MPI_TAG, (size_t)size);
    struct transfer_queue *queue = queue_of(&link->receives, status.MPI_SOURCE);
    MPI_Imrecv(piece->data, size, MPI_BYTE, &message, &add_transfer(link, queue, piece)->request);
    return true;
}

static bool has_ended(struct transfer *transfer)
{
    int ended;
    MPI_Test(&transfer->request, &ended, MPI_STATUS_IGNORE);
    return ended;
}

static size_t end_sends(const struct link *link, struct transfer_queue *queue)
{
    size_t ended = 0;
    for (; ended < queue->begun && has_ended(&queue->transfers.at[ended]); ended++)
        piece_release(queue->transfers.at[ended].piece);
    vec_remove(&queue->transfers, 0, ended);
    queue->begun -= ended;
    begin_sends(link, queue);
    return ended;
}

/* Passes on the pieces that have arrived whole, and returns how many. */
static size_t end_receives(struct transfer_queue *queue, link_receiver *receive, void *context)
{
    size_t ended = 0;
    for (; ended < queue->transfers.count && has_ended(&queue->transfers.at[ended]); ended++)
        receive(context, queue->rank, queue->transfers.at[ended].piece);
    vec_remove(&queue->transfers, 0, ended);
    return ended;
}

static bool poll_once(struct link *link, link_receiver *receive, void *context)
{
    bool began = false;
    while (begin_receive(link))
        began = true;
    size_t ended = 0;
    for (size_t i = 0; i < link->sends.count; i++)
        ended += end_sends(link, &link->sends.at[i]);
    for (size_t i = 0; i < link->receives.count; i++)
        ended += end_receives(&link->receives.at[i], receive, context);
    link->unfinished -= ended;
    return began || ended > 0;
}

/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

bool link_poll(struct link *link, bool is_expecting, link_receiver *receive, void *context)
{
    for (int polls = is_expecting || link->unfinished ? BUSY_POLLS : IDLE_POLLS; polls > 0; polls--)
        if (poll_once(link, receive, context))
            return true;
    return false;
}

void link_prepare_thread(void)
{
    prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NS);
}

int64_t link_sleep_us(uint32_t size, int64_t quiet_us)
{
    return size == 1 ? ALONE_SLEEP_US
                     : int64_min(int64_max(quiet_us / 4, MIN_SLEEP_US), MAX_SLEEP_US);
}

static void drop(void *context, int from, struct piece *piece)
{
    (void)context, (void)from;
    piece_release(piece);
}

void link_close(struct link *link)
{
    while (link->unfinished > 0)
        if (!poll_once(link, drop, NULL))
            usleep(MIN_SLEEP_US);
    for (size_t i = 0; i < LENGTH(link->sends.at); i++) {
        vec_free(&link->sends.at[i].transfers);
        vec_free(&link->receives.at[i].transfers);
    }
}

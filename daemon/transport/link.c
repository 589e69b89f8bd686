#include "daemon/transport/link.h"

#include <assert.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "daemon/series/topology.h"

/* MPI has no descriptor to wait on. A rank sleeps for a quarter of the time that nothing has
 * happened, so polling delays a message by at most that share, and an idle rank rarely wakes. */
#define MIN_SLEEP_US 50
#define MAX_SLEEP_US 20000
#define ALONE_SLEEP_US 400000
#define TIMER_SLACK_NS 5000UL /* the default would double the shortest sleep */
/* Open MPI can take several calls to move one message. */
#define BUSY_POLLS 16
#define IDLE_POLLS 3

/* The most messages to or from one neighbour that MPI is given at once. Each encrypted one is a
 * copy of its piece, and Open MPI takes a buffer for each send that it holds and never frees one.
 * So the pieces of a long log wait in the channel's queue. */
#define WINDOW 16

/* The analyser's MPI checker cannot follow a request that is kept in a list. */
/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker) */

static struct peer *peer_of(struct link *link, int rank)
{
    for (size_t i = 0; i < link->peers.count; i++)
        if (link->peers.at[i].rank == rank)
            return &link->peers.at[i];
    return NULL;
}

static bool has_ended(struct transfer *transfer)
{
    int ended;
    MPI_Test(&transfer->request, &ended, MPI_STATUS_IGNORE);
    return ended;
}

/* ---- Sending ---- */

/* A round in the clear has few enough pieces, and would be slower for waiting. */
static void begin_sends(const struct link *link, struct peer *peer)
{
    bool is_plain_round = link->recovered && channel_stage(peer->channel) == CHANNEL_PLAIN;
    struct piece *message;
    while ((is_plain_round || peer->sends.count < WINDOW) &&
           (message = channel_next_message(peer->channel, link->pool))) {
        vec_push(&peer->sends, (struct transfer){.message = message});
        MPI_Isend(message->data, (int)message->size, MPI_BYTE, peer->rank, (int)message->kind,
                  MPI_COMM_WORLD, &peer->sends.at[peer->sends.count - 1].request);
    }
}

static bool end_sends(struct peer *peer)
{
    size_t ended = 0;
    for (; ended < peer->sends.count && has_ended(&peer->sends.at[ended]); ended++)
        piece_release(peer->sends.at[ended].message);
    vec_remove(&peer->sends, 0, ended);
    return ended > 0;
}

void link_open(struct link *link, const Piece__Join *join, const struct credentials *credentials)
{
    int rank = (int)join->rank, size = (int)join->size, ranks[TOPOLOGY_MAX_CHILDREN + 1];
    int count = topology_children(rank, size, ranks);
    if (rank > 0)
        ranks[count++] = topology_parent(rank);
    for (int i = 0; i < count; i++) {
        struct channel *channel = channel_open(credentials, rank, ranks[i], size);
        vec_push(&link->peers, (struct peer){ranks[i], .channel = channel});
        begin_sends(link, &link->peers.at[i]);
    }
}

void link_send(struct link *link, int rank, struct piece *piece)
{
    struct peer *peer = peer_of(link, rank);
    assert(peer);
    link->recovered |= piece->kind == PIECE_CONTRIBUTION;
    channel_send(peer->channel, piece);
    begin_sends(link, peer);
}

/* ---- Receiving ---- */

/* The stranger's message is never received, since it may be of any size. */
static void refuse_stranger(const struct link *link, int rank, piece_receiver *receive,
                            void *context)
{
    char cause[96];
    snprintf(cause, sizeof cause,
             "a message came from rank %d to a rank that is not its neighbour; ending the job",
             rank);
    Piece__End end = PIECE__END__INIT;
    end.cause = cause;
    receive(context, link->peers.at[0].rank, piece_pack(PIECE_END, &end));
}

static bool match_message(struct link *link, piece_receiver *receive, void *context)
{
    int found;
    struct transfer transfer = {0};
    MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &transfer.matched,
                &transfer.status);
    if (!found)
        return false;
    struct peer *peer = peer_of(link, transfer.status.MPI_SOURCE);
    link->recovered |= transfer.status.MPI_TAG == PIECE_CONTRIBUTION;
    if (peer)
        vec_push(&peer->receives, transfer);
    else
        refuse_stranger(link, transfer.status.MPI_SOURCE, receive, context);
    return true;
}

/* What may follow a hello depends on that hello, so it is received alone. */
static void begin_receives(const struct link *link, struct peer *peer, piece_receiver *receive,
                           void *context)
{
    enum channel_stage stage = channel_stage(peer->channel);
    size_t most = stage == CHANNEL_AWAITING_HELLO ? 1 : stage == CHANNEL_PLAIN ? SIZE_MAX : WINDOW;
    while (peer->receives_begun < size_min(peer->receives.count, most)) {
        struct transfer *transfer = &peer->receives.at[peer->receives_begun];
        int size;
        MPI_Get_count(&transfer->status, MPI_BYTE, &size);
        if (!channel_admit(peer->channel, (size_t)size, receive, context)) {
            peer->receives.count = peer->receives_begun;
            return;
        }
        transfer->message =
            pool_piece_new(link->pool, (enum piece_kind)transfer->status.MPI_TAG, (size_t)size);
        MPI_Imrecv(transfer->message->data, size, MPI_BYTE, &transfer->matched, &transfer->request);
        peer->receives_begun++;
    }
}

static bool end_receives(const struct link *link, struct peer *peer, piece_receiver *receive,
                         void *context)
{
    size_t ended = 0;
    for (; ended < peer->receives_begun && has_ended(&peer->receives.at[ended]); ended++)
        channel_take(peer->channel, peer->receives.at[ended].message, link->pool, receive, context);
    vec_remove(&peer->receives, 0, ended);
    peer->receives_begun -= ended;
    return ended > 0;
}

/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

/* ---- Polling ---- */

static bool poll_once(struct link *link, piece_receiver *receive, void *context)
{
    bool is_active = false;
    while (match_message(link, receive, context))
        is_active = true;
    for (size_t i = 0; i < link->peers.count; i++)
        begin_receives(link, &link->peers.at[i], receive, context);
    for (size_t i = 0; i < link->peers.count; i++) {
        struct peer *peer = &link->peers.at[i];
        is_active |= end_sends(peer);
        is_active |= end_receives(link, peer, receive, context);
        begin_sends(link, peer);
    }
    return is_active;
}

static bool is_unfinished(const struct link *link)
{
    for (size_t i = 0; i < link->peers.count; i++) {
        const struct peer *peer = &link->peers.at[i];
        if (peer->sends.count > 0 || peer->receives.count > 0 || channel_has_backlog(peer->channel))
            return true;
    }
    return false;
}

bool link_poll(struct link *link, bool is_expecting, piece_receiver *receive, void *context)
{
    if (link->peers.count == 0)
        return false;
    for (int polls = is_expecting || is_unfinished(link) ? BUSY_POLLS : IDLE_POLLS; polls > 0;
         polls--)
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
    while (is_unfinished(link))
        if (!poll_once(link, drop, NULL))
            usleep(MIN_SLEEP_US);
    for (size_t i = 0; i < link->peers.count; i++) {
        channel_close(link->peers.at[i].channel);
        vec_free(&link->peers.at[i].sends);
        vec_free(&link->peers.at[i].receives);
    }
    vec_free(&link->peers);
}

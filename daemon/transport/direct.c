/* The transport of a node that is itself an MPI rank, as under plain mpirun. It has one job. */
#include <poll.h>
#include <stdio.h>

#include "daemon/base/log.h"
#include "daemon/base/system.h"
#include "daemon/transport/job.h"
#include "daemon/transport/link.h"
#include "daemon/transport/transport.h"

struct direct {
    struct transport transport;
    Piece__Join join;
    struct credentials credentials;
    struct link link;
    struct node *node; /* NULL until it has joined */
};

static bool agree(struct transport *transport, bool could_start)
{
    (void)transport;
    return job_agree(could_start);
}

static void await_event(struct transport *transport, int bell, int64_t quiet_us, int64_t due_us)
{
    const struct direct *direct = (struct direct *)transport;
    int64_t sleep_us = link_sleep_us(direct->join.size, quiet_us);
    descriptors_wait(&(struct pollfd){bell, .events = POLLIN}, 1,
                     int64_min(due_us, clock_monotonic_us() + sleep_us));
}

static void receive(void *context, int from, struct piece *piece)
{
    struct direct *direct = context;
    if (piece->kind == PIECE_END)
        log_fatal("%s", ((Piece__End *)piece_unpack(piece))->cause);
    traffic_count(direct->transport.traffic, piece);
    node_receive(direct->node, from, piece);
}

static bool poll_link(struct transport *transport, struct node *node)
{
    struct direct *direct = (struct direct *)transport;
    if (!direct->node) {
        link_open(&direct->link, &direct->join, &direct->credentials);
        node_join(node, &direct->join, random_id(), instant_now());
    }
    direct->node = node;
    return link_poll(&direct->link, node_is_busy(node), receive, direct);
}

static void send_piece(struct transport *transport, int rank, struct piece *piece)
{
    link_send(&((struct direct *)transport)->link, rank, piece);
}

static void close_link(struct transport *transport)
{
    link_close(&((struct direct *)transport)->link);
    job_leave();
    free(transport);
}

bool direct_open(struct transport **transport, const struct config *config, struct seat *seat,
                 struct error *error)
{
    struct direct *direct = must_zalloc(sizeof *direct);
    direct->transport =
        (struct transport){agree, await_event, poll_link, send_piece, .close = close_link};
    *transport = &direct->transport;
    if (!job_begin(config, &direct->join, error) ||
        !job_take_seat(config, &direct->join, seat, error))
        return false;
    struct credentials *credentials = &direct->credentials;
    snprintf(credentials->node, sizeof credentials->node, "%s", seat->node);
    credentials->is_local = job_is_on_one_machine(&direct->join);
    return !config->tree_key_file || tree_key_read(config->tree_key_file, &credentials->key, error);
}

#include "daemon/transport/relay.h"

#include <assert.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/system.h"
#include "daemon/transport/job.h"
#include "daemon/transport/link.h"
#include "daemon/transport/wire.h"

/* Leaving MPI waits for the other ranks, and one of them may be why the job has ended. */
#define LEAVE_SECONDS 5

struct relay {
    Piece__Join join;
    struct wire *node;
    struct link link;
    bool has_left;
};

static void pass_to_node(void *context, int from, struct piece *piece)
{
    wire_send(((struct relay *)context)->node, from, piece);
}

static bool read_node(struct relay *relay)
{
    bool is_active = false;
    int rank;
    for (struct piece *piece; (piece = wire_receive(relay->node, &rank)); is_active = true) {
        if (piece->kind < PIECE_STATUS) {
            link_send(&relay->link, rank, piece);
            continue;
        }
        if (piece->kind == PIECE_REFUSED)
            log_fatal("the node on rank %u's host %.*s", relay->join.rank, (int)piece->size,
                      piece->data);
        if (piece->kind == PIECE_CREDENTIALS) {
            assert(piece->size == sizeof(struct credentials));
            link_open(&relay->link, &relay->join, (struct credentials *)piece->data);
        }
        relay->has_left |= piece->kind == PIECE_GOODBYE;
        piece_release(piece);
    }
    if (relay->node->has_ended && !relay->has_left)
        log_fatal("the node on rank %u's host has ended", relay->join.rank);
    return is_active;
}

static void pass_pieces(struct relay *relay)
{
    for (int64_t active_us = 0; !relay->has_left;) {
        bool is_active = read_node(relay);
        relay->link.pool = relay->node->pool;
        /* Polling harder would only keep the node from a core. */
        is_active |= link_poll(&relay->link, false, pass_to_node, relay);
        is_active |= wire_flush(relay->node);
        int64_t now_us = clock_monotonic_us();
        struct pollfd events = wire_events(relay->node);
        if (is_active)
            active_us = now_us;
        else
            descriptors_wait(&events, 1,
                             now_us + link_sleep_us(relay->join.size, now_us - active_us));
    }
}

int relay_run(const struct config *config)
{
    /* Even a stopped relay must not outlive what started it. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    link_prepare_thread();
    job_prepare();
    struct relay relay = {0};
    struct error error;
    if (!job_begin(config, &relay.join, &error) ||
        !(relay.node = wire_connect(config->relay, &error)))
        log_fatal("%s", error.text);
    wire_send(relay.node, 0, piece_pack(PIECE_JOIN, &relay.join));
    pass_pieces(&relay);

    alarm(LEAVE_SECONDS);
    relay.link.pool = NULL;
    wire_close(relay.node);
    link_close(&relay.link);
    job_leave();
    return EXIT_SUCCESS;
}

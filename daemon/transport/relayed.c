/* The transport of a lasting node: a socket of its own. A job's relay connects to it and stays, and
 * welford-launch connects for one request at a time. The node makes no MPI call, so nothing that
 * happens to a job can end it. */
#include <stdio.h>
#include <unistd.h>

#include "daemon/base/system.h"
#include "daemon/series/version.h"
#include "daemon/transport/channel.h"
#include "daemon/transport/transport.h"
#include "daemon/transport/wire.h"

/* The most connections beside the relay's. A further one closes the oldest. */
#define MAX_CALLERS 16
#define CLOSE_WITHIN_US 1000000

/* A connection that has yet to say what it wants, or that is closed once all is written to it. */
struct caller {
    struct wire *wire;
    enum {
        CALLER_NEW,
        CALLER_AWAITS_STATUS, /* which is sent once the node has acted on the request */
        CALLER_CLOSING,
    } state;
};

struct relayed {
    struct transport transport;
    struct describer describer;
    const char *name; /* the node's */
    int listener;
    bool has_caller; /* the listener can be read */
    VEC(struct caller) callers;
    struct wire *relay; /* of the node's job, or NULL */
    bool was_busy;      /* the node, at the last poll */
};

static void add_caller(struct relayed *relayed, struct caller caller)
{
    if (relayed->callers.count == MAX_CALLERS) {
        wire_close(relayed->callers.at[0].wire);
        vec_remove(&relayed->callers, 0, 1);
    }
    vec_push(&relayed->callers, caller);
}

/* ---- Callers ---- */

static const char *why_not_join(const struct node *node, const Piece__Join *join)
{
    if (!join || join->version != tree_version || join->rank >= join->size)
        return "runs another version; restart its service";
    enum node_stage stage = node_view(node).stage;
    return stage == NODE_ALONE      ? NULL
           : stage == NODE_STARTING ? "is still reading its store"
           : stage == NODE_STOPPING ? "is stopping"
                                    : "is in another job";
}

/* Sends the relay what it needs for its handshakes, or else why it cannot have that. */
static bool send_credentials(struct relayed *relayed, struct wire *relay)
{
    struct key_reading reading = key_file_read(relayed->transport.key_file);
    if (*reading.error.text) {
        error_prefix(&reading.error, "cannot read its key");
        wire_send(relay, 0, piece_of_text(PIECE_REFUSED, text_of(reading.error.text)));
        return false;
    }
    struct credentials credentials = {.key = reading.key};
    snprintf(credentials.node, sizeof credentials.node, "%s", relayed->name);
    struct text bytes = {(char *)&credentials, sizeof credentials};
    wire_send(relay, 0, piece_of_text(PIECE_CREDENTIALS, bytes));
    return true;
}

static void take_relay(struct relayed *relayed, struct caller *caller, const struct piece *piece,
                       struct node *node)
{
    Piece__Join *join = piece__join__unpack(NULL, piece->size, piece->data);
    const char *refusal = why_not_join(node, join);
    if (refusal) {
        wire_send(caller->wire, 0, piece_of_text(PIECE_REFUSED, text_of(refusal)));
    } else if (send_credentials(relayed, caller->wire)) {
        node_join(node, join, random_id(), instant_now());
        relayed->relay = caller->wire;
        caller->wire = NULL;
    }
    message_free(join);
}

static void take_request(struct relayed *relayed, struct caller *caller, struct piece *piece,
                         struct node *node)
{
    caller->state = piece->kind == PIECE_JOIN ? CALLER_CLOSING : CALLER_AWAITS_STATUS;
    if (piece->kind == PIECE_JOIN)
        take_relay(relayed, caller, piece, node);
    else if (piece->kind == PIECE_CAN_LAUNCH || piece->kind == PIECE_CANNOT_LAUNCH)
        node_set_can_launch(node, piece->kind == PIECE_CAN_LAUNCH);
    else if (piece->kind == PIECE_END_JOB)
        node_end_job(node, "the head is starting a new job", true);
}

/* Returns whether it has taken a request. */
static bool serve_caller(struct relayed *relayed, struct caller *caller, struct node *node)
{
    if (caller->state == CALLER_AWAITS_STATUS) {
        wire_send(caller->wire, 0, relayed->describer.describe(relayed->describer.context));
        caller->state = CALLER_CLOSING;
    }
    struct piece *piece = wire_receive(caller->wire, &(int){0});
    bool is_request = piece && caller->state == CALLER_NEW;
    if (is_request)
        take_request(relayed, caller, piece, node);
    piece_release(piece);
    return is_request;
}

/* Writes to the callers, and closes those that are done. */
static void flush_callers(struct relayed *relayed)
{
    for (size_t i = relayed->callers.count; i-- > 0;) {
        struct caller *caller = &relayed->callers.at[i];
        if (caller->wire)
            wire_flush(caller->wire);
        if (caller->wire && !caller->wire->has_ended &&
            (caller->state != CALLER_CLOSING || caller->wire->out.count > 0))
            continue;
        wire_close(caller->wire);
        vec_remove(&relayed->callers, i, 1);
    }
}

/* ---- The relay ---- */

static bool serve_relay(struct relayed *relayed, struct node *node)
{
    bool is_active = false;
    int rank;
    for (struct piece *piece; (piece = wire_receive(relayed->relay, &rank)); is_active = true) {
        traffic_count(relayed->transport.traffic, piece);
        node_receive(node, rank, piece);
    }
    if (relayed->relay->has_ended) {
        node_end_job(node, "its relay has ended", false);
        wire_close(relayed->relay);
        relayed->relay = NULL;
    } else if (node_is_busy(node) && !relayed->was_busy) {
        wire_send(relayed->relay, 0, piece_new(PIECE_BUSY, 0));
    }
    relayed->was_busy = node_is_busy(node);
    return is_active;
}

/* ---- The transport ---- */

static bool agree(struct transport *transport, bool could_start)
{
    (void)transport;
    return could_start;
}

static void await_event(struct transport *transport, int bell, int64_t quiet_us, int64_t due_us)
{
    (void)quiet_us;
    struct relayed *relayed = (struct relayed *)transport;
    struct pollfd events[MAX_CALLERS + 3] = {{relayed->listener, .events = POLLIN},
                                             {bell, .events = POLLIN}};
    size_t count = 2;
    if (relayed->relay) {
        wire_flush(relayed->relay);
        events[count++] = wire_events(relayed->relay);
    }
    for (size_t i = 0; i < relayed->callers.count; i++)
        events[count++] = wire_events(relayed->callers.at[i].wire);
    descriptors_wait(events, count, due_us);
    relayed->has_caller = events[0].revents != 0;
}

static bool poll_socket(struct transport *transport, struct node *node)
{
    struct relayed *relayed = (struct relayed *)transport;
    struct wire *wire = relayed->has_caller ? wire_accept(relayed->listener) : NULL;
    if (wire)
        add_caller(relayed, (struct caller){wire, CALLER_NEW});
    bool is_active = false;
    for (size_t i = 0; i < relayed->callers.count; i++)
        is_active |= serve_caller(relayed, &relayed->callers.at[i], node);
    flush_callers(relayed);
    return (relayed->relay && serve_relay(relayed, node)) || is_active;
}

static void send_piece(struct transport *transport, int rank, struct piece *piece)
{
    struct wire *relay = ((struct relayed *)transport)->relay;
    if (relay)
        wire_send(relay, rank, piece);
    else
        piece_release(piece);
}

static void leave(struct transport *transport)
{
    struct relayed *relayed = (struct relayed *)transport;
    if (!relayed->relay)
        return;
    wire_send(relayed->relay, 0, piece_new(PIECE_GOODBYE, 0));
    add_caller(relayed, (struct caller){relayed->relay, CALLER_CLOSING});
    relayed->relay = NULL;
}

static void close_socket(struct transport *transport)
{
    struct relayed *relayed = (struct relayed *)transport;
    leave(transport);
    if (relayed->listener >= 0)
        close(relayed->listener);
    int64_t deadline_us = clock_monotonic_us() + CLOSE_WITHIN_US;
    for (size_t i = 0; i < relayed->callers.count; i++) {
        struct wire *wire = relayed->callers.at[i].wire;
        while (wire->out.count > 0 && clock_monotonic_us() < deadline_us) {
            descriptors_wait(&(struct pollfd){wire->descriptor, .events = POLLOUT}, 1, deadline_us);
            wire_flush(wire);
        }
        wire_close(wire);
    }
    vec_free(&relayed->callers);
    key_file_close(transport->key_file);
    free(relayed);
}

bool relayed_open(struct transport **transport, const struct config *config, struct seat *seat,
                  struct describer describer, struct error *error)
{
    *seat = (struct seat){.stall_timeout_ms = config->stall_timeout_ms, .adopts = true};
    snprintf(seat->node, sizeof seat->node, "%s", config->node);
    snprintf(seat->cluster, sizeof seat->cluster, "%s", config->cluster);

    struct relayed *relayed = must_zalloc(sizeof *relayed);
    relayed->transport = (struct transport){agree,      await_event, poll_socket,
                                            send_piece, leave,       .close = close_socket};
    relayed->transport.key_file = key_file_open(config->tree_key_file);
    relayed->describer = describer;
    relayed->name = config->node;
    relayed->listener = wire_listen(config->launcher, error);
    *transport = &relayed->transport;
    return relayed->listener >= 0;
}

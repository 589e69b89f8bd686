/* One end of a connection to a node's own socket. It carries pieces, each with a rank, and never
 * blocks. A frame is a head in the host's byte order, and then the piece's data, unless that is in
 * a slot of the pool. A relay offers the pool's descriptor with its first frame, and uses the pool
 * once the node has mapped it too. Limits on file size or memory can leave the two without one.
 *
 * The socket's name is abstract, so it needs no disk and no folder that both a sandboxed node and a
 * relay under sshd can see. Any user can reach such a name, so each end checks the other's user. */
#pragma once

#include <poll.h>

#include "daemon/transport/pool.h"
#include "proto/error.h"

struct frame {
    struct frame_head {
        uint16_t kind, slot;
        int32_t rank;
        uint32_t size;
    } head;
    struct piece *piece;
};

struct wire {
    int descriptor;
    bool has_ended; /* the other end has closed, and all that it sent has been read */
    struct frame in;
    VEC(struct frame) out;
    size_t in_bytes, out_bytes; /* of the frame being read, and of the first to be written */
    struct pool *pool;          /* that both ends have, or NULL */
    struct pool *offered;       /* that only this end has yet, or NULL */
    int unsent_memory;          /* the pool's descriptor until it has been passed, or -1 */
    /* The last piece queued and what went in its place, so that it is copied once for all ranks. */
    struct piece *original, *shared;
};

/* Returns the listening descriptor, or -1. */
int wire_listen(const char *name, struct error *error);
/* Both return NULL if there is no connection of this user or of root. wire_connect is for a relay,
 * and offers a pool. */
struct wire *wire_accept(int listener);
struct wire *wire_connect(const char *name, struct error *error);

/* Returns the next piece that has arrived whole, and sets `rank`. Or returns NULL. */
struct piece *wire_receive(struct wire *wire, int *rank);

/* Queues a piece, and takes over the hold on it. */
void wire_send(struct wire *wire, int rank, struct piece *piece);
/* Writes as much of the queue as the socket takes. Returns whether it wrote anything. */
bool wire_flush(struct wire *wire);

static inline struct pollfd wire_events(const struct wire *wire)
{
    return (struct pollfd){wire->descriptor, .events = wire->out.count ? POLLIN | POLLOUT : POLLIN};
}

/* Does nothing for NULL. */
void wire_close(struct wire *wire);

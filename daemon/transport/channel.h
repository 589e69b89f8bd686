/* Turns the pieces between two neighbours into the messages of a TLS 1.3 session, and back. It does
 * no I/O: the link carries the messages, in order.
 *
 * Each end first sends a hello in the clear, with its name and its key's fingerprint, so that both
 * can say whose keys differ. The parent is then the TLS server. The pre-shared key is an HMAC of
 * the two ranks, the job's size and both hellos under the tree's key, so a session fits one place
 * in one tree, and a changed hello fails it. The ephemeral key exchange keeps an earlier job's
 * messages out. With no tree key the same is done with a key of zeros, which hides the pieces from
 * whoever only listens.
 *
 * Inside the session, each piece is its kind and its size, and then its data. */
#pragma once

#include "daemon/config/tree_key.h"
#include "daemon/transport/pool.h"
#include "daemon/transport/seat.h"

/* What a node shows its neighbours. A lasting node sends it to its relay as a PIECE_CREDENTIALS. */
struct credentials {
    char node[SEAT_NAME_SIZE];
    struct tree_key key;
    /* No message leaves this machine. If both ends say so and have no key, they skip TLS. */
    bool is_local;
};

enum channel_stage {
    CHANNEL_AWAITING_HELLO,
    CHANNEL_SHAKING_HANDS,
    CHANNEL_ENCRYPTED,
    CHANNEL_PLAIN,  /* each piece is its own message */
    CHANNEL_FAILED, /* it drops whatever it is given */
};

/* Takes over the hold on `piece`. */
typedef void piece_receiver(void *context, int from, struct piece *piece);

struct channel;

/* Opens the end at `rank` of the channel to `peer`, in a job of `size` ranks. */
struct channel *channel_open(const struct credentials *credentials, int rank, int peer, int size);
void channel_close(struct channel *channel);

enum channel_stage channel_stage(const struct channel *channel);

/* Queues a piece, and takes over the hold on it. It is encrypted only when its message is asked
 * for, so a long queue costs no copies. */
void channel_send(struct channel *channel, struct piece *piece);
/* Whether anything has yet to go out, if only after the handshake. */
bool channel_has_backlog(const struct channel *channel);
/* Returns the next message for the peer, or NULL if there is none now. `pool` may be NULL. */
struct piece *channel_next_message(struct channel *channel, struct pool *pool);

/* Whether the peer could have sent a message of this size. If not, the channel fails. */
bool channel_admit(struct channel *channel, size_t size, piece_receiver *receive, void *context);
/* Takes over the hold on a message from the peer, and gives `receive` each piece that it completes.
 * When a channel fails, its last piece is a PIECE_END that has the cause and blames the peer. */
void channel_take(struct channel *channel, struct piece *message, struct pool *pool,
                  piece_receiver *receive, void *context);

/* A client's TCP connection, whatever it speaks. It belongs to one worker.
 *
 *   OPEN -> DEAF -> LINGERING -> CLOSING, and it may skip ahead
 *
 * A connection is freed from the loop, never inside one of these calls. */
#pragma once

#include "daemon/server/backfill.h"

#define PEER_TEXT_SIZE 56

enum connection_state {
    CONNECTION_OPEN,
    CONNECTION_DEAF,      /* it discards its input, and still owes replies */
    CONNECTION_LINGERING, /* until the client closes: a reset could destroy the last replies */
    CONNECTION_CLOSING,
};

struct connection {
    uv_tcp_t tcp;
    uv_timer_t timer; /* the deadline for its admission, and later for lingering */
    uv_shutdown_t shutdown;
    unsigned open_handles;
    struct worker *worker;
    const struct connection_hooks *hooks;
    enum connection_state state;
    bool backed_up; /* the client is not keeping up: reading stops, and so should long answers */
    bool input_ended, output_ended;
    bool doubted;    /* it is not admitted yet: see connection_doubt */
    struct tls *tls; /* NULL: plain text */
    struct ration ration;
    char peer[PEER_TEXT_SIZE];
    TAILQ_ENTRY(connection) link;
};

/* What a protocol does with its connections. Only `bytes` is needed. */
struct connection_hooks {
    size_t size; /* of its state for a connection, which starts with the struct connection */
    /* Whether its clients send again whatever was not acknowledged. If not, a drain first reads all
     * that they have sent, or it would be lost. */
    bool clients_resend;
    /* For a protocol with timestamps, so that a backfill can be slowed. It does not work with TLS.
     */
    dated_test *has_dated;

    void (*opened)(struct connection *connection);
    /* Where the next read goes: by default to the worker's scratch. If the space is empty, nothing
     * is read, and `bytes` only learns that there is something to read. */
    uv_buf_t (*space)(struct connection *connection);
    /* The bytes of one read. They may end anywhere in a message, and last only for this call. */
    void (*bytes)(struct connection *connection, struct text bytes);
    /* The client closed its side in order. It must lead to connection_finish, the default. */
    void (*ended)(struct connection *connection);
    /* The server ends the connection, as at a drain or a limit. The hook counts the refusal and
     * tells the client. It must lead to connection_finish, and can call connection_stop_input to
     * wait for a commit first. The default counts the refusal and finishes at once. */
    void (*refuse)(struct connection *connection, const struct error *error);
    /* Needed with connection_secure: the client's first `bytes` are not TLS. It must refuse the
     * connection, and what it writes goes out as plain text. */
    void (*refuse_plain)(struct connection *connection, struct text bytes);
    /* The output is no longer backed up. */
    void (*writable)(struct connection *connection);
    /* The last call for any connection, however it ended. Releases what its state holds. */
    void (*closed)(struct connection *connection);

    /* For a protocol whose library runs its sockets. `adopt` takes a new client's descriptor in
     * place of connection_open, with the `refusal` that the client is due, if any. A worker that is
     * stopping calls `close_adopted` once its clients have had their time. */
    void (*adopt)(struct worker *worker, int descriptor, const struct error *refusal);
    void (*close_adopted)(struct worker *worker);
};

struct connection *connection_open(struct worker *worker, const struct connection_hooks *hooks,
                                   int descriptor);

/* These three call the hook, or do its default. */
uv_buf_t connection_space(struct connection *connection);
void connection_end_input(struct connection *connection);
void connection_refuse(struct connection *connection, const struct error *error);

/* For a drain: reads what has reached the connections whose clients do not resend, until there is
 * no more or the monotonic clock reaches the deadline. */
void connections_read_rest(struct worker *worker, int64_t deadline_us);

/* Sends the bytes. What the socket does not take at once is copied and queued. */
void connection_write(struct connection *connection, const void *data, size_t size);

/* Call it from the hook `opened` to put all the connection's bytes through TLS. */
void connection_secure(struct connection *connection);

/* Gives a client `ms` to pass its handshake, which the protocol reports with connection_admit.
 * Until then the connection counts as silent whatever it sends, so a full node may drop it. */
void connection_doubt(struct connection *connection, uint64_t ms);
void connection_admit(struct connection *connection);

/* For tls.c, which works below TLS: write to the socket itself, and close its sending side. */
void connection_transmit(struct connection *connection, const void *data, size_t size);
void connection_end_output(struct connection *connection);

/* For ration.c: looks at the input that waits in the socket, and leaves it there. Returns how many
 * bytes may be read with no old sample among them: 0 if the next read would have one. */
size_t connection_peek_for_backfill(struct connection *connection);

/* For ration.c: starts or stops reading, after a change to the connection's ration. */
void connection_update_reading(struct connection *connection);

/* From now on, what the client sends is discarded. Replies can still be written. */
void connection_stop_input(struct connection *connection);

/* Sends what is queued and then closes. */
void connection_finish(struct connection *connection);

/* Closes at once, and drops what is queued. */
void connection_close(struct connection *connection);

int connection_descriptor(const struct connection *connection);

/* Writes the address as HOST:PORT. */
void peer_format(const struct sockaddr *address, char out[PEER_TEXT_SIZE]);

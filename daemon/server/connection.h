/* A client's TCP connection, whatever it speaks. It belongs to one worker.
 *
 *   OPEN -> DEAF -> LINGERING -> CLOSING, and it may skip ahead
 *
 * A connection is freed from the loop, never inside one of these calls. */
#pragma once

#include "daemon/server/worker.h"

#define PEER_TEXT_SIZE 56

enum connection_state {
    CONNECTION_OPEN,
    CONNECTION_DEAF,      /* it discards its input, and still owes replies */
    CONNECTION_LINGERING, /* until the client closes: a reset could destroy the last replies */
    CONNECTION_CLOSING,
};

struct connection {
    uv_tcp_t tcp;
    uv_timer_t timer; /* for a doubt, and then for lingering */
    uv_shutdown_t shutdown;
    unsigned open_handles;
    struct worker *worker;
    const struct protocol *protocol;
    enum connection_state state;
    bool backed_up; /* the client is not keeping up: reading stops, and so should long answers */
    bool input_ended, output_ended;
    bool doubted;    /* see connection_doubt */
    struct tls *tls; /* NULL: plain text */
    struct ration ration;
    char peer[PEER_TEXT_SIZE];
    TAILQ_ENTRY(connection) link;
};

struct protocol {
    size_t size; /* of its own state, which starts with a struct connection and is all zero */
    /* Optional: takes a new client's descriptor, in place of connection_open and `refuse`. */
    void (*adopt)(struct worker *worker, int descriptor, const struct error *refusal);
    /* Optional. */
    void (*opened)(struct connection *connection);
    /* If it gives no room, `received` is called with 0 when there is something to read. */
    uv_buf_t (*space)(struct connection *connection);
    void (*received)(struct connection *connection, size_t size);
    /* The client closed its side in order. Must lead to connection_finish. */
    void (*ended)(struct connection *connection);
    /* Counts the refusal and tells the client where it can. Must lead to connection_finish. */
    void (*refuse)(struct connection *connection, const struct error *error);
    /* Releases its state. */
    void (*closed)(struct connection *connection);
    /* Optional: the output is no longer backed up. */
    void (*writable)(struct connection *connection);
    /* For the owner of a session. */
    void (*committed)(struct connection *connection, const struct stream_mark *mark);
};

struct connection *connection_open(struct worker *worker, const struct protocol *protocol,
                                   int descriptor);

/* Copies what the socket does not take at once. */
void connection_write(struct connection *connection, const void *data, size_t size);

/* From `opened`: all its bytes go through TLS. */
void connection_secure(struct connection *connection);

/* Until it is admitted, it counts as silent whatever it sends, and is refused after `ms`. */
void connection_doubt(struct connection *connection, uint64_t ms);
void connection_admit(struct connection *connection);

/* For tls.c: connection_write and the end of connection_finish, on the socket itself. */
void connection_transmit(struct connection *connection, const void *data, size_t size);
void connection_end_output(struct connection *connection);

/* For ration.c. */
void connection_update_reading(struct connection *connection);

void connection_stop_input(struct connection *connection);

/* Sends what is queued and then closes. */
void connection_finish(struct connection *connection);
void connection_close(struct connection *connection);

/* Writes the address as HOST:PORT. */
void peer_format(const struct sockaddr *address, char out[PEER_TEXT_SIZE]);

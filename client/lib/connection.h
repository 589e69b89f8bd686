/* Frames over a transport, and the Hello and Welcome that open them. Nothing here blocks. After
 * IO_FAILED the owner closes the connection. */
#pragma once

#include "client/lib/transport.h"
#include "proto/frame.h"

/* How long a server may take to welcome a connection before the next is tried as well. */
#define NEXT_SERVER_MS 500

struct bytes {
    uint8_t *data;
    size_t begin, end, capacity;
};

/* What it takes to say Hello, and to say it again with other credentials. */
struct greeting {
    Welford__Hello hello;
    const char *cluster;
    bool awaits_credentials;
    unsigned refusals;       /* of its credentials, so far */
    uint64_t version;        /* of the credentials that it last tried */
    bool sends_proven_token; /* in place of that version's */
};

struct connection {
    enum {
        CONNECTION_CLOSED,
        CONNECTION_DIALLING,
        CONNECTION_GREETING,
        CONNECTION_OPEN
    } state;
    struct transport transport;
    struct server *server;
    struct greeting greeting;
    struct bytes in, out;
    uint64_t sent_bytes; /* over the life of the structure */
    /* After IO_FAILED: WELFORD_UNREACHABLE if it is worth trying again, else WELFORD_REFUSED or
     * WELFORD_NO_MEMORY. The error begins with the server's name. */
    welford_status failure;
    struct error error;
};

void connection_init(struct connection *connection);

/* Begins to open a closed connection. A copy of `hello` gets the version, the cluster and the
 * token. `cluster` must outlast the connection. */
void connection_start(struct connection *connection, struct server *server, const char *cluster,
                      const Welford__Hello *hello);

/* Continues to open the connection. If the token or the server's certificate is refused, it dials
 * again as long as the handle has other credentials to try. At IO_DONE `*reply` holds the Welcome,
 * and the caller frees it. */
enum io connection_greet(struct connection *connection, Welford__Reply **reply);

/* Appends `size` bytes to the output, and returns them for the caller to fill. Returns NULL, and
 * fails the connection, if memory runs out. */
uint8_t *connection_append(struct connection *connection, size_t size);
enum io connection_queue(struct connection *connection, const Welford__Request *request);

/* Sends what is queued. */
enum io connection_send(struct connection *connection);

/* Sends a frame that the caller keeps, from `*done` on. Nothing may be queued meanwhile. */
enum io connection_send_frame(struct connection *connection, const uint8_t *frame, size_t size,
                              size_t *done);

/* At IO_DONE the caller frees `*reply`. An Error from the node is IO_FAILED, with its reason. */
enum io connection_receive(struct connection *connection, Welford__Reply **reply);

/* After IO_FAILED: whether the node has taken back what it allowed at the Welcome. Another
 * connection is then worth trying, as the token's file may have a new one. */
bool connection_lost_its_token(const struct connection *connection);

/* These record a failure that the owner found. After a timeout it is WELFORD_TIMED_OUT. */
enum io connection_fail(struct connection *connection, reason_t reason, const char *text);
enum io connection_fail_for_memory(struct connection *connection);
enum io connection_time_out(struct connection *connection);

/* Like transport_watch. A connection with queued output is always `writing`. */
void connection_watch(const struct connection *connection, bool writing, struct pollfd *watch,
                      int64_t *deadline_ms);

/* Closing leaves `failure` and `error` as they are, so the owner can still report them. */
void connection_close(struct connection *connection);

/* A byte stream to a server, in plain text or TLS. Nothing here blocks. */
#pragma once

#include "client/lib/servers.h"
#include "client/lib/socket.h"

struct transport {
    int fd;          /* -1 while closed */
    struct tls *tls; /* NULL: plain text */
    const struct server *server;
    size_t endpoint;
    int64_t dial_deadline_ms;
};

#define TRANSPORT_CLOSED ((struct transport){.fd = -1})

/* Connects to the first of the server's endpoints that accepts. Call again after IO_AGAIN. */
enum io transport_dial(struct transport *transport, const struct server *server,
                       struct error *error);

/* These work as socket_send and socket_receive do, but `*done` can reach `size` while a send is
 * still IO_AGAIN. */
enum io transport_send(struct transport *transport, const uint8_t *data, size_t size, size_t *done,
                       struct error *error);
enum io transport_receive(struct transport *transport, uint8_t *data, size_t size, size_t *done,
                          struct error *error);

/* Whether the TLS handshake is under way. */
bool transport_is_securing(const struct transport *transport);

/* Fills `watch` for socket_sleep to wait until the socket is readable, or writable if `writing`.
 * Lowers `*deadline_ms` if the transport needs a call before then. */
void transport_watch(const struct transport *transport, bool writing, struct pollfd *watch,
                     int64_t *deadline_ms);

/* Closes without sending anything, so a forked child may call it. */
void transport_close(struct transport *transport);

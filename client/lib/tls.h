/* TLS over a connected socket, for transport.c. The server's certificate and name are always
 * verified. Nothing here blocks. A failure that another try would not cure has the reason
 * TLS_FAILED. */
#pragma once

#include "client/lib/servers.h"
#include "client/lib/socket.h"

/* Returns NULL if memory runs out. `server` must outlive the session. */
struct tls *tls_open(int fd, const struct server *server);

/* Frees the session without sending anything to the server. `tls` may be NULL. */
void tls_free(struct tls *tls);

/* These work as socket_send and socket_receive do, but first drive the handshake to its end. A send
 * can be IO_AGAIN with `*done` at `size`, while the last records wait for the socket. */
enum io tls_send(struct tls *tls, const uint8_t *data, size_t size, size_t *done,
                 struct error *error);
enum io tls_receive(struct tls *tls, uint8_t *data, size_t size, size_t *done, struct error *error);

bool tls_is_established(const struct tls *tls);
bool tls_has_output(const struct tls *tls);

/* Whether a receive would give bytes that the socket no longer has. */
bool tls_has_input(const struct tls *tls);

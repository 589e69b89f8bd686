/* TLS between a connection's socket and its protocol, for connection.c.
 *
 * All that is read is decrypted and handed on in the same callback, and all that is written is
 * encrypted at once. So a session holds at most part of one record, and the connection's rations
 * and back-pressure work on it unchanged. */
#pragma once

#include "daemon/server/connection.h"

struct tls *tls_open(struct connection *connection);
void tls_free(struct tls *tls);

/* Decrypts what was read from the socket, and gives it to the connection's protocol. */
void tls_received(struct tls *tls, struct text bytes);

/* What is written during the handshake waits for its end. */
void tls_write(struct tls *tls, const void *data, size_t size);

/* Says that no more will be written, and calls connection_end_output once that is queued. */
void tls_finish(struct tls *tls);

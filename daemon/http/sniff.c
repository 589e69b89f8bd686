#include "daemon/http/sniff.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "daemon/http/client.h"
#include "daemon/http/http.h"

#define FIRST_BYTE_MS 10000

#define NEEDS_TLS "this port needs TLS, and got plain text: use https://"
#define NEEDS_TLS_JSON                                                                             \
    "{\"error\": {\"reason\": \"tls_required\", \"message\": \"" NEEDS_TLS "\"}}\n"

struct doorstep {
    struct connection connection;
    int descriptor;
    struct error *refusal; /* to be told over TLS */
};

/* With no room, libuv only says that there is something to read. */
static uv_buf_t space(struct connection *connection)
{
    return uv_buf_init(connection->worker->scratch, 0);
}

/* Browsers open connections that they never use, so silence is no refusal. */
static void refuse(struct connection *connection, const struct error *error)
{
    if (error->reason != REASON(DRAINING) && error->reason != REASON(TIMED_OUT))
        refusals_add(&connection->worker->service->refusals, error, connection->peer);
    connection_finish(connection);
}

static void refuse_plain(struct connection *connection)
{
    char answer[256];
    int size = snprintf(answer, sizeof answer,
                        "HTTP/1.1 400 Bad Request\r\nContent-Type: application/json\r\n"
                        "Content-Length: %zu\r\nConnection: close\r\n\r\n" NEEDS_TLS_JSON,
                        strlen(NEEDS_TLS_JSON));
    connection_write(connection, answer, (size_t)size);
    refuse(connection, &(struct error){REASON(TLS_REQUIRED), NEEDS_TLS});
}

static void let_in(struct doorstep *doorstep)
{
    struct connection *connection = &doorstep->connection;
    int copy = fcntl(doorstep->descriptor, F_DUPFD_CLOEXEC, 0);
    if (copy < 0) {
        refuse(connection, &(struct error){REASON(CONNECTION_LIMIT), "no descriptor is left"});
        return;
    }
    connection->worker->load++; /* the copy's, as closing this one takes one off */
    connection->worker->service->connections++;
    connection_close(connection);
    http_adopt(connection->worker, copy, doorstep->refusal);
}

static void peek(struct connection *connection, size_t none)
{
    (void)none;
    struct doorstep *doorstep = (struct doorstep *)connection;
    char first;
    ssize_t size = recv(doorstep->descriptor, &first, 1, MSG_PEEK | MSG_DONTWAIT);
    if (size > 0 && first == TLS_HANDSHAKE_BYTE)
        let_in(doorstep);
    else if (size > 0)
        refuse_plain(connection);
    else if (size == 0 || errno != EAGAIN)
        connection_close(connection);
}

static void closed(struct connection *connection)
{
    free(((struct doorstep *)connection)->refusal);
}

static const struct protocol doorstep_protocol = {
    .size = sizeof(struct doorstep),
    .space = space,
    .received = peek,
    .ended = connection_finish,
    .refuse = refuse,
    .closed = closed,
};

void doorstep_adopt(struct worker *worker, int descriptor, const struct error *refusal)
{
    struct connection *connection = connection_open(worker, &doorstep_protocol, descriptor);
    struct doorstep *doorstep = (struct doorstep *)connection;
    doorstep->descriptor = descriptor;
    doorstep->refusal = refusal ? must_copy(refusal, sizeof *refusal) : NULL;
    connection_doubt(connection, refusal ? REFUSED_REQUEST_MS : FIRST_BYTE_MS);
}

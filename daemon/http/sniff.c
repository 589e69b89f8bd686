#include "daemon/http/sniff.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "daemon/http/client.h"

#define FIRST_BYTE_MS 10000

#define NEEDS_TLS "this port needs TLS, and got plain text: use https://"
#define NEEDS_TLS_JSON                                                                             \
    "{\"error\": {\"reason\": \"tls_required\", \"message\": \"" NEEDS_TLS "\"}}\n"

struct sniffer {
    struct connection connection;
    struct error *refusal; /* what the client will be told once TLS is up, or NULL */
};

/* With no space, libuv only says that there is something to read. */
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

static void let_in(struct sniffer *sniffer)
{
    struct connection *connection = &sniffer->connection;
    int copy = fcntl(connection_descriptor(connection), F_DUPFD_CLOEXEC, 0);
    if (copy < 0) {
        refuse(connection, &(struct error){REASON(CONNECTION_LIMIT), "no descriptor is left"});
        return;
    }
    connection->worker->load++; /* counts the copy, since closing the original subtracts one */
    connection->worker->service->connections++;
    connection_close(connection);
    http_adopt(connection->worker, copy, sniffer->refusal);
}

static void peek(struct connection *connection, struct text none)
{
    (void)none;
    struct sniffer *sniffer = (struct sniffer *)connection;
    char first;
    ssize_t size = recv(connection_descriptor(connection), &first, 1, MSG_PEEK | MSG_DONTWAIT);
    if (size > 0 && first == TLS_HANDSHAKE_BYTE)
        let_in(sniffer);
    else if (size > 0)
        refuse_plain(connection);
    else if (size == 0 || errno != EAGAIN)
        connection_close(connection);
}

static void closed(struct connection *connection)
{
    free(((struct sniffer *)connection)->refusal);
}

static const struct connection_hooks hooks = {
    .size = sizeof(struct sniffer),
    .clients_resend = true,
    .space = space,
    .bytes = peek,
    .refuse = refuse,
    .closed = closed,
};

void sniff_adopt(struct worker *worker, int descriptor, const struct error *refusal)
{
    struct connection *connection = connection_open(worker, &hooks, descriptor);
    struct sniffer *sniffer = (struct sniffer *)connection;
    sniffer->refusal = refusal ? must_copy(refusal, sizeof *refusal) : NULL;
    connection_doubt(connection, refusal ? REFUSED_REQUEST_MS : FIRST_BYTE_MS);
}

#include "client/lib/transport.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "client/lib/clock.h"
#include "client/lib/tls.h"

#define DIAL_TIMEOUT_MS 3500 /* long enough for two lost SYNs */

/* Sets the socket's options. With these, a host that dies in silence is noticed in 20 s, whether or
 * not data is on its way. */
static void tune(int fd)
{
    static const struct {
        int level, name, value;
    } options[] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},          {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, 10},        {IPPROTO_TCP, TCP_KEEPINTVL, 2},
        {IPPROTO_TCP, TCP_USER_TIMEOUT, 20000},
    };
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        setsockopt(fd, options[i].level, options[i].name, &options[i].value, sizeof(int));
}

/* Returns 0, EINPROGRESS or the errno of the failure. A repeated connect() reports on the first. */
static int dial_endpoint(struct transport *transport)
{
    const union endpoint *endpoint = &transport->server->endpoints[transport->endpoint];
    if (transport->fd < 0) {
        transport->fd =
            socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (transport->fd < 0)
            return errno;
        tune(transport->fd);
        transport->dial_deadline_ms = clock_now_ms() + DIAL_TIMEOUT_MS;
        if (connect(transport->fd, &endpoint->any, sizeof *endpoint) != 0 && errno != EINPROGRESS)
            return errno;
    }
    if (connect(transport->fd, &endpoint->any, sizeof *endpoint) == 0 || errno == EISCONN)
        return 0;
    if (errno != EALREADY)
        return errno;
    return clock_now_ms() < transport->dial_deadline_ms ? EINPROGRESS : ETIMEDOUT;
}

static bool would_expose_token(const struct transport *transport)
{
    const struct server *server = transport->server;
    return *server->credentials->token && !server->credentials->trust &&
           !address_is_loopback(&server->endpoints[transport->endpoint].any);
}

static enum io finish_dial(struct transport *transport, struct error *error)
{
    transport->dial_deadline_ms = 0;
    if (!transport->server->credentials->trust)
        return IO_DONE;
    transport->tls = tls_open(transport->fd, transport->server);
    return transport->tls ? IO_DONE : socket_fail(ENOMEM, "start TLS", error);
}

enum io transport_dial(struct transport *transport, const struct server *server,
                       struct error *error)
{
    if (server->endpoint_count == 0) {
        error_format(error, REASON(FAILED), "look up the host: %s",
                     gai_strerror(server->lookup_error));
        return IO_FAILED;
    }
    transport->server = server;
    for (;;) {
        if (would_expose_token(transport)) {
            error_format(error, REASON(TLS_REQUIRED),
                         "a token is never sent in plain text off loopback: use --tls or --tls-ca, "
                         "or set WELFORD_TLS or WELFORD_TLS_CA");
            return IO_FAILED;
        }
        int code = dial_endpoint(transport);
        if (code == EINPROGRESS)
            return IO_AGAIN;
        if (code == 0)
            return finish_dial(transport, error);
        size_t next = transport->endpoint + 1;
        transport_close(transport);
        if (next >= server->endpoint_count)
            return socket_fail(code, "connect", error);
        *transport = (struct transport){.fd = -1, .server = server, .endpoint = next};
    }
}

enum io transport_send(struct transport *transport, const uint8_t *data, size_t size, size_t *done,
                       struct error *error)
{
    return transport->tls ? tls_send(transport->tls, data, size, done, error)
                          : socket_send(transport->fd, data, size, done, error);
}

enum io transport_receive(struct transport *transport, uint8_t *data, size_t size, size_t *done,
                          struct error *error)
{
    return transport->tls ? tls_receive(transport->tls, data, size, done, error)
                          : socket_receive(transport->fd, data, size, done, error);
}

bool transport_is_securing(const struct transport *transport)
{
    return transport->tls && !tls_is_established(transport->tls);
}

void transport_watch(const struct transport *transport, bool writing, struct pollfd *watch,
                     int64_t *deadline_ms)
{
    if (transport->dial_deadline_ms) {
        *deadline_ms = earlier(*deadline_ms, transport->dial_deadline_ms);
        writing = true;
    }
    if (transport->tls) {
        if (tls_has_input(transport->tls))
            *deadline_ms = 0;
        writing = tls_has_output(transport->tls) || (writing && !transport_is_securing(transport));
    }
    *watch = (struct pollfd){.fd = transport->fd, .events = writing ? POLLIN | POLLOUT : POLLIN};
}

void transport_close(struct transport *transport)
{
    tls_free(transport->tls);
    if (transport->fd >= 0)
        close(transport->fd);
    *transport = TRANSPORT_CLOSED;
}

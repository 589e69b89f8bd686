#include "client/lib/transport.h"

#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include "client/lib/clock.h"

#define DIAL_TIMEOUT_MS 3500 /* room for two lost SYNs */

static enum io fail(int code, const char *action, struct error *error)
{
    char text[128];
    error_format(error, REASON(FAILED), "%s: %s", action, strerror_r(code, text, sizeof text));
    return IO_FAILED;
}

/* A host that dies in silence is noticed in 20 s, whether or not data is on its way. */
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

/* Returns 0, EINPROGRESS or why it failed. A repeated connect() reports on the first. */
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
        int code = dial_endpoint(transport);
        if (code == EINPROGRESS)
            return IO_AGAIN;
        if (code == 0) {
            transport->dial_deadline_ms = 0;
            return IO_DONE;
        }
        size_t next = transport->endpoint + 1;
        transport_close(transport);
        if (next >= server->endpoint_count)
            return fail(code, "connect", error);
        *transport = (struct transport){.fd = -1, .server = server, .endpoint = next};
    }
}

enum io transport_send(struct transport *transport, const uint8_t *data, size_t size, size_t *done,
                       struct error *error)
{
    if (*done == size)
        return IO_DONE;
    ssize_t sent = send(transport->fd, data + *done, size - *done, MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN ? IO_AGAIN : fail(errno, "send", error);
    *done += (size_t)sent;
    return *done == size ? IO_DONE : IO_AGAIN;
}

enum io transport_receive(struct transport *transport, uint8_t *data, size_t size, size_t *done,
                          struct error *error)
{
    ssize_t received = recv(transport->fd, data + *done, size - *done, 0);
    if (received < 0)
        return errno == EAGAIN ? IO_AGAIN : fail(errno, "receive", error);
    if (received == 0) {
        error_format(error, REASON(FAILED), "the server closed the connection");
        return IO_FAILED;
    }
    *done += (size_t)received;
    return IO_DONE;
}

void transport_sleep(const struct transport *transport, bool writing, int64_t deadline_ms)
{
    if (transport->dial_deadline_ms) {
        deadline_ms = earlier(deadline_ms, transport->dial_deadline_ms);
        writing = true;
    }
    struct pollfd watch = {.fd = transport->fd, .events = writing ? POLLIN | POLLOUT : POLLIN};
    int64_t left_ms = deadline_ms - clock_now_ms();
    if (left_ms > 0)
        poll(&watch, 1, (int)earlier(left_ms, INT_MAX));
}

void transport_close(struct transport *transport)
{
    if (transport->fd >= 0)
        close(transport->fd);
    *transport = TRANSPORT_CLOSED;
}

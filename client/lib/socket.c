#include "client/lib/socket.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>

#include "client/lib/clock.h"

enum io socket_fail(int code, const char *action, struct error *error)
{
    char text[128];
    error_format(error, REASON(FAILED), "%s: %s", action, strerror_r(code, text, sizeof text));
    return IO_FAILED;
}

enum io socket_send(int fd, const uint8_t *data, size_t size, size_t *done, struct error *error)
{
    if (*done == size)
        return IO_DONE;
    ssize_t sent = send(fd, data + *done, size - *done, MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN ? IO_AGAIN : socket_fail(errno, "send", error);
    *done += (size_t)sent;
    return *done == size ? IO_DONE : IO_AGAIN;
}

enum io socket_receive(int fd, uint8_t *data, size_t size, size_t *done, struct error *error)
{
    ssize_t received = recv(fd, data + *done, size - *done, 0);
    if (received < 0)
        return errno == EAGAIN ? IO_AGAIN : socket_fail(errno, "receive", error);
    if (received == 0) {
        error_format(error, REASON(FAILED), "the server closed the connection");
        return IO_FAILED;
    }
    *done += (size_t)received;
    return IO_DONE;
}

void socket_sleep(struct pollfd *watches, size_t count, int64_t deadline_ms)
{
    int64_t now_ms = clock_now_ms();
    if (deadline_ms > now_ms)
        poll(watches, count, (int)earlier(deadline_ms - now_ms, INT_MAX));
}

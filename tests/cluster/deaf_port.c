/* Preloaded into a node, so that libuv never hears of input on the sockets of the port DEAF_PORT.
 * The node is then as far behind as it can be, with no race. */
#include <netinet/in.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_deaf(int descriptor)
{
    const char *port = getenv("DEAF_PORT");
    struct sockaddr_in own = {0};
    getsockname(descriptor, (struct sockaddr *)&own, &(socklen_t){sizeof own});
    return port && own.sin_family == AF_INET && ntohs(own.sin_port) == strtol(port, NULL, 10);
}

int epoll_pwait(int epfd, struct epoll_event *events, int maxevents, int timeout,
                const sigset_t *ss)
{
    int count =
        (int)syscall(SYS_epoll_pwait, epfd, events, maxevents, timeout, ss, sizeof(uint64_t));
    for (int i = 0; i < count; i++) {
        if (is_deaf(events[i].data.fd)) {
            events[i].data.fd = -1; /* libuv passes over these */
            usleep(1000);
        }
    }
    return count;
}

int epoll_wait(int epfd, struct epoll_event *events, int maxevents, int timeout)
{
    return epoll_pwait(epfd, events, maxevents, timeout, NULL);
}

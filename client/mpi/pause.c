#include "client/mpi/pause.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

bool pause_open(struct pause *pause)
{
    pause->poller = epoll_create1(EPOLL_CLOEXEC);
    pause->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (epoll_ctl(pause->poller, EPOLL_CTL_ADD, pause->event,
                  &(struct epoll_event){.events = EPOLLIN}) == 0)
        return true;
    close(pause->poller);
    close(pause->event);
    return false;
}

/* Linux resumes most sleeps after SIGSTOP and SIGCONT, but fails this one: see signal(7). */
enum waking pause_sleep(const struct pause *pause, int ms)
{
    int ready = epoll_wait(pause->poller, &(struct epoll_event){0}, 1, ms);
    return ready == 0 ? WOKE_IN_TIME : ready < 0 && errno == EINTR ? WOKE_AFTER_STOP : WOKE_TO_END;
}

void pause_end(const struct pause *pause)
{
    eventfd_write(pause->event, 1);
}

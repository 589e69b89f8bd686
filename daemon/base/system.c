#include "daemon/base/system.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "daemon/base/log.h"

static int64_t read_clock_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t clock_monotonic_us(void)
{
    return read_clock_us(CLOCK_MONOTONIC);
}

int64_t clock_unix_us(void)
{
    return read_clock_us(CLOCK_REALTIME);
}

/* It reads them again if the thread was preempted in between. */
struct instant instant_now(void)
{
    const int64_t most_gap_us = 10;
    struct instant now;
    int tries = 8;
    do {
        now.us = clock_monotonic_us();
        now.unix_us = clock_unix_us();
    } while (clock_monotonic_us() - now.us > most_gap_us && --tries > 0);
    return now;
}

void descriptors_wait(struct pollfd *events, size_t count, int64_t due_us)
{
    int64_t wait_us = due_us - clock_monotonic_us();
    wait_us = wait_us > 0 ? wait_us : 0;
    ppoll(events, count, &(struct timespec){wait_us / 1000000, wait_us % 1000000 * 1000}, NULL);
}

void random_fill(void *memory, size_t size)
{
    if (getentropy(memory, size) != 0)
        log_fatal("get random bytes: %s", strerror(errno));
}

uint64_t random_id(void)
{
    uint64_t id = 0;
    while (id == 0)
        random_fill(&id, sizeof id);
    return id;
}

pthread_t thread_start(const char *name, void *(*run)(void *), void *argument)
{
    sigset_t blocked, before;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    pthread_t thread;
    int code = pthread_create(&thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code != 0)
        log_fatal("start the thread %s: %s", name, strerror(code));
    pthread_setname_np(thread, name);
    return thread;
}

void cond_init(pthread_cond_t *cond)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, int64_t due_us)
{
    struct timespec due = {due_us / 1000000, due_us % 1000000 * 1000};
    return pthread_cond_timedwait(cond, lock, &due) == 0;
}

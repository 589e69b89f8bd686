/* Preloaded into a rank, it moves the wall clock on by CLOCK_SHIFT_SECONDS, or back. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time)
{
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    const char *shift = getenv("CLOCK_SHIFT_SECONDS");
    if (result == 0 && clock == CLOCK_REALTIME && shift)
        time->tv_sec += strtol(shift, NULL, 10);
    return result;
}

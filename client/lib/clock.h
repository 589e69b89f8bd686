/* Monotonic time in milliseconds, and deadlines on it. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NEVER INT64_MAX

static inline int64_t clock_read_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 + (uint32_t)now.tv_nsec / 1000000;
}

static inline int64_t clock_now_ms(void)
{
    return clock_read_ms(CLOCK_MONOTONIC);
}

/* The coarse clock is up to a kernel tick behind, but reading it makes no system call, whatever the
 * clock source. */
static inline int64_t clock_coarse_ms(void)
{
    return clock_read_ms(CLOCK_MONOTONIC_COARSE);
}

static inline int64_t deadline_after(int64_t start_ms, int timeout_ms)
{
    return timeout_ms < 0 ? NEVER : start_ms + timeout_ms;
}

static inline int64_t earlier(int64_t a_ms, int64_t b_ms)
{
    return a_ms < b_ms ? a_ms : b_ms;
}

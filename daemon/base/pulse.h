/* A thread's sign of life. The thread beats at least twice a second; the watchdog counts the ticks
 * since. Counting ticks, not time, blames nobody when the whole process was stopped. */
#pragma once

#include <stdatomic.h>

struct pulse {
    atomic_uint silent_ticks;
};

static inline void pulse_beat(struct pulse *pulse)
{
    atomic_store_explicit(&pulse->silent_ticks, 0, memory_order_relaxed);
}

/* The watchdog calls this at each tick. Returns the ticks since the last beat. */
static inline unsigned pulse_tick(struct pulse *pulse)
{
    return atomic_fetch_add_explicit(&pulse->silent_ticks, 1, memory_order_relaxed) + 1;
}

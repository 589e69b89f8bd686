/* How long each thread of the program has waited in MPI. A thread writes only its own total, so a
 * call takes no lock, and the reporter can read a wait that has not ended. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

/* Threads that call MPI while this many others that did are alive go untimed. */
#define WAITS_MAX_THREADS 1024

static inline int64_t clock_read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* A pair of these surrounds each call. Only the outermost pair of a thread counts, since one
 * language's binding may call another's. A poll is a call such as MPI_Test, and it is in vain if it
 * finds nothing. */
void waits_enter(bool is_poll);
void waits_leave(bool polled_in_vain);

/* Each thread has a slot, which a later thread takes over with its total. */
struct waits_reading {
    int64_t total_ns;
    bool has_thread;
};

/* Reads the slots that have ever been used, and returns their number. Any thread may call it. */
size_t waits_read(struct waits_reading readings[WAITS_MAX_THREADS], int64_t now_ns);

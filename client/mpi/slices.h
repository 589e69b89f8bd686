/* Turns the threads' totals of waiting into the time that the rank waited in a span. Pure. */
#pragma once

#include "client/mpi/waits.h"

/* Starts as zeroes. */
struct slices {
    int64_t counted_ns[WAITS_MAX_THREADS]; /* of each slot's total */
};

/* Returns the mean over the threads that call MPI. A thread that only listens
 * for messages, or that called MPI once, then hides nothing of what the others do.
 *
 * For `stopped_ns` of the span the whole process did not run. That is never waiting, even inside a
 * call, since the other ranks wait for this one meanwhile. */
int64_t slices_waited_ns(struct slices *slices, const struct waits_reading *readings, size_t count,
                         int64_t span_ns, int64_t stopped_ns);

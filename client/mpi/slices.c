#include "client/mpi/slices.h"

static int64_t clamp(int64_t value, int64_t most)
{
    return value < 0 ? 0 : value < most ? value : most;
}

int64_t slices_waited_ns(struct slices *slices, const struct waits_reading *readings, size_t count,
                         int64_t span_ns, int64_t stopped_ns)
{
    int64_t sum_ns = 0, threads = 0, running_ns = span_ns - clamp(stopped_ns, span_ns);
    for (size_t i = 0; i < count; i++) {
        /* A sleep between two polls is known only at its end, so a total can grow by more than the
         * span. The rest is left for the next span. */
        int64_t waited_ns = clamp(readings[i].total_ns - slices->counted_ns[i], span_ns);
        slices->counted_ns[i] += waited_ns;
        sum_ns += clamp(waited_ns, running_ns);
        threads += readings[i].has_thread || waited_ns > 0;
    }
    return threads > 0 ? sum_ns / threads : 0;
}

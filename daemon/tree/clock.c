#include "daemon/tree/clock.h"

/* Two hosts' clocks are taken to drift apart by one part in this many at most. */
#define DRIFT_PARTS 5000
/* Reading a host's two clocks is not one step, so an offset by the wall clock is this uncertain. */
#define READING_US 50

int64_t clock_estimate_update(struct clock_estimate *estimate, const Piece__Epoch *epoch,
                              int64_t sent_us, struct instant arrived)
{
    int64_t lowest_us = epoch->clock_us - arrived.us, highest_us = epoch->clock_us - sent_us;
    int64_t drift_us = (arrived.us - estimate->measured_us) / DRIFT_PARTS + 1;
    int64_t known_lowest_us = estimate->lowest_us - drift_us;
    int64_t known_highest_us = estimate->highest_us + drift_us;
    /* Bounds that contradict this round's are void: a host was suspended, or drifts faster. */
    if (estimate->is_set && known_lowest_us <= highest_us && lowest_us <= known_highest_us) {
        lowest_us = int64_max(lowest_us, known_lowest_us);
        highest_us = int64_min(highest_us, known_highest_us);
    }
    *estimate = (struct clock_estimate){true, lowest_us, highest_us, arrived.us};

    int64_t by_wall_us = (epoch->clock_us - epoch->unix_us) + (arrived.unix_us - arrived.us);
    return by_wall_us >= lowest_us && by_wall_us <= highest_us + READING_US ? by_wall_us
                                                                            : lowest_us;
}

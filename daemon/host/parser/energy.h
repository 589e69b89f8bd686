/* The power of a CPU package, from its RAPL counter of energy. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#define ENERGY_MAX_WATTS 1000 /* of one package */

/* The counter wraps at `range_uj`, which can take as little as a few minutes. Returns NAN if it may
 * have wrapped twice, or if it has been reset. */
static inline double energy_watts(uint64_t before_uj, uint64_t now_uj, uint64_t range_uj,
                                  double seconds)
{
    uint64_t gain_uj = now_uj - before_uj + (now_uj < before_uj ? range_uj : 0);
    double watts = (double)gain_uj / 1e6 / seconds;
    bool wraps_once = seconds * ENERGY_MAX_WATTS <= (double)range_uj / 1e6;
    return wraps_once && watts <= ENERGY_MAX_WATTS ? watts : NAN;
}

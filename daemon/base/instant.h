/* One point in time, on a host's monotonic clock and on its wall clock. */
#pragma once

#include <stdint.h>

struct instant {
    int64_t us; /* on the monotonic clock */
    int64_t unix_us;
};

/* What the sampler writes to its node, through a pipe. Both run the same program, so a report is
 * sent as it is in memory. */
#pragma once

#include <limits.h>

#include "daemon/host/parser/metrics.h"

#define HOST_READERS 12
#define HOST_TROUBLE_SIZE 200

struct host_report {
    unsigned reader;
    struct host_values values;
    char trouble[HOST_TROUBLE_SIZE]; /* empty while that reader is well */
};

_Static_assert(sizeof(struct host_report) <= PIPE_BUF, "threads write reports without a lock");

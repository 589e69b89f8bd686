/* A rank's place in the job, which it learns from the other ranks at the start. */
#pragma once

#include "daemon/config/config.h"

#define SEAT_NAME_SIZE (CONFIG_NAME_MAX_BYTES + 16)

struct seat {
    int rank, size;
    unsigned port_offset; /* its rank on the machine */
    char node[SEAT_NAME_SIZE];
    char cluster[SEAT_NAME_SIZE]; /* the root's */
    int64_t stall_timeout_ms;     /* the root's */
    bool adopts;                  /* it is the first on its host to have a state folder */
    config_names host_nodes;      /* those of the job that share its host, itself included */
};

void seat_free(struct seat *seat);

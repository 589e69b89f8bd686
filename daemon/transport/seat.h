/* A node's name and place. A node that is itself a rank learns them from the other ranks at the
 * start. A lasting node takes them from its config. */
#pragma once

#include "daemon/config/config.h"

#define SEAT_NAME_SIZE (CONFIG_NAME_MAX_BYTES + 16)

struct seat {
    int rank, size;       /* 0 for a lasting node, whose rank goes by the job */
    unsigned port_offset; /* how many lower ranks share its machine */
    /* This node's name, and the root's --cluster and --stall-timeout. */
    char node[SEAT_NAME_SIZE];
    char cluster[SEAT_NAME_SIZE];
    int64_t stall_timeout_ms;
    /* Whether it opens the stores that other ranks left. The first on a host with a state folder
     * does. */
    bool adopts;
    /* The names of the job's nodes on its host, its own included. The list ends in NULL. */
    config_names host_nodes;
    VEC(const char *) unlike_first; /* the settings in which its machine's first rank differs */
};

bool seat_is_unlike_first(const struct seat *seat, const char *setting);

void seat_free(struct seat *seat);

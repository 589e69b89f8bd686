/* A relay: an MPI rank that only passes pieces between its host's node and the other relays. It has
 * no state, so a job can end in any way and cost nothing. */
#pragma once

#include "daemon/config/config.h"

/* Runs until the node leaves the job, and returns the exit status. */
int relay_run(const struct config *config);

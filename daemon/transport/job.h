/* Joins and leaves the MPI job. These are the daemon's only collective calls. The cluster's thread
 * makes all of them except job_prepare. */
#pragma once

#include "daemon/transport/seat.h"

/* Sets the environment that Open MPI reads, so call it before any thread starts. */
void job_prepare(void);

/* Starts MPI, checks that the ranks can work together, and fills in `seat`. After a failure the
 * rank must still call job_agree and job_leave. */
bool job_join(const struct config *config, struct seat *seat, struct error *error);

/* Waits for all ranks, and returns whether every one could start. */
bool job_agree(bool could_start);

void job_leave(void);

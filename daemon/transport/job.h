/* Joining and leaving the MPI job: its only collective calls. All but job_prepare are for the
 * cluster's thread. */
#pragma once

#include "daemon/transport/seat.h"

/* Sets the environment that Open MPI reads, so call it before any thread starts. */
void job_prepare(void);

/* After a failure the rank must still call job_agree and job_leave. */
bool job_join(const struct config *config, struct seat *seat, struct error *error);

/* Whether every rank could start. */
bool job_agree(bool could_start);

void job_leave(void);

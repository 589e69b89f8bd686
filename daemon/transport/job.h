/* Joins and leaves the MPI job. These are the daemon's only collective calls. One thread makes all
 * of them except job_prepare. */
#pragma once

#include "daemon/series/piece.h"
#include "daemon/transport/seat.h"

/* Sets the environment that Open MPI reads, so call it before any thread starts. */
void job_prepare(void);

/* Starts MPI, checks that the ranks can work together, and fills in `join`, which then points into
 * `config`. After a failure of this or the next, a node must still call job_agree and job_leave. */
bool job_begin(const struct config *config, Piece__Join *join, struct error *error);

/* Fills in the seat of a node that is itself a rank, from what the other ranks say. */
bool job_take_seat(const struct config *config, const Piece__Join *join, struct seat *seat,
                   struct error *error);

/* Whether mpirun says that it started every rank on this machine. */
bool job_is_on_one_machine(const Piece__Join *join);

/* Waits for all ranks, and returns whether every one could start. */
bool job_agree(bool could_start);

void job_leave(void);

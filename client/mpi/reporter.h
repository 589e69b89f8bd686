/* The thread that reads the rank's waits and pushes them. It alone uses libwelford, and it never
 * calls MPI, so nothing that happens to a node holds up the program. */
#pragma once

/* For after MPI_Init. Only the first call of a process does anything. */
void reporter_start(void);

/* For after MPI_Finalize, and at exit. It waits a bounded time for the last samples to be
 * acknowledged. It does nothing a second time, or in a forked child. */
void reporter_stop(void);

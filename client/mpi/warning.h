/* The one line that the library may add to a job's standard error. */
#pragma once

/* Reads the environment, which only the program's own threads may do safely. */
void warning_set_up(void);

/* Says that the rank's times are not reported, and why. Only the first call of a process writes,
 * and only in the ranks that $WELFORD_MPI_WARN names. Any thread may call it. */
void warning_give(const char *cause);

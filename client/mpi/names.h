/* The names that libwelford-mpi.so and `welford run` agree on. */
#pragma once

#include <stdlib.h>

#define SERIES_COMPUTE "mpi.rank.compute"
#define SERIES_WAIT "mpi.rank.wait"
#define SERIES_WORLD_SIZE "mpi.rank.world_size"

/* Returns the value of the first of these variables that is set and not empty, or NULL. */
#define FIRST_SET(...) first_set((const char *const[]){__VA_ARGS__, NULL})

static inline const char *first_set(const char *const *names)
{
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value && *value)
            return value;
    }
    return NULL;
}

/* Returns the name that the user or the scheduler has given to the job, or NULL. */
static inline const char *given_job_name(void)
{
    return FIRST_SET("WELFORD_JOB", "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID");
}

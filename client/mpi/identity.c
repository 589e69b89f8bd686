#include "client/mpi/identity.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "client/mpi/names.h"

static long number_or_zero(const char *text)
{
    return text ? strtol(text, NULL, 10) : 0;
}

/* Slurm's variables come last, since an mpirun inside a Slurm job passes on those of its script. */
long identity_rank(void)
{
    return number_or_zero(
        FIRST_SET("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PALS_RANKID", "SLURM_PROCID"));
}

long identity_world_size(void)
{
    return number_or_zero(FIRST_SET("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"));
}

static const char *job_name(void)
{
    const char *name = given_job_name();
    if (!name)
        name = FIRST_SET("PMIX_NAMESPACE");
    return name ? name : program_invocation_short_name;
}

const char *const *identity_tags(void)
{
    static char *tags[5];
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    const char *run = FIRST_SET("WELFORD_RUN");
    if (asprintf(&tags[0], "rank=%ld", identity_rank()) < 0 ||
        asprintf(&tags[1], "node=%.*s", (int)strcspn(host, "."), host) < 0 ||
        asprintf(&tags[2], "job=%s", job_name()) < 0 ||
        (run && asprintf(&tags[3], "run=%s", run) < 0))
        return NULL;
    return (const char *const *)tags;
}

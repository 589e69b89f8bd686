#include "client/mpi/warning.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "client/mpi/identity.h"
#include "client/mpi/names.h"

static atomic_bool may_warn;
static long rank;

void warning_set_up(void)
{
    static atomic_bool is_set_up;
    if (atomic_exchange(&is_set_up, true))
        return;
    const char *who = FIRST_SET("WELFORD_MPI_WARN");
    rank = identity_rank();
    may_warn = who && strcmp(who, "all") == 0    ? true
               : who && strcmp(who, "none") == 0 ? false
                                                 : !rank;
}

/* It uses no FILE, whose lock the program may hold. */
void warning_give(const char *cause)
{
    if (!atomic_exchange(&may_warn, false))
        return;
    char line[1024];
    int size = snprintf(line, sizeof line, "welford: rank %ld cannot report its times: %.900s\n",
                        rank, cause);
    ssize_t written __attribute__((unused)) = write(STDERR_FILENO, line, (size_t)size);
}

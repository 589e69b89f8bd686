/* Takes the place of the reporter and the clocks in a copy of libwelford-mpi.so, which then prints
 * how many calls the library would have timed. For a program with one thread. */
#include <stdio.h>

#include "client/mpi/reporter.h"
#include "client/mpi/waits.h"

static unsigned long calls;

void waits_enter(bool is_poll __attribute__((unused)))
{
    calls++;
}

void waits_leave(bool polled_in_vain __attribute__((unused)))
{
}

void reporter_start(void)
{
}

void reporter_stop(void)
{
    fprintf(stderr, "calls %lu\n", calls);
}

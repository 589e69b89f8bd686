/* Prints the nanoseconds of a blocking MPI call that has nothing to do, and then those of a poll.
 */
#include <mpi.h>
#include <stdio.h>

#define CALLS 2000000

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int done;
    MPI_Request none = MPI_REQUEST_NULL;
    double start = MPI_Wtime();
    for (int i = 0; i < CALLS; i++)
        MPI_Wait(&none, MPI_STATUS_IGNORE);
    double middle = MPI_Wtime();
    for (int i = 0; i < CALLS; i++)
        MPI_Test(&none, &done, MPI_STATUS_IGNORE);
    printf("%g %g\n", (middle - start) * 1e9 / CALLS, (MPI_Wtime() - middle) * 1e9 / CALLS);
    return MPI_Finalize();
}

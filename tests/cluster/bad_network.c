/* Preloaded into a rank, so that its first large message meets the fault that BAD_NETWORK names. */
#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

int MPI_Isend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    static char changed[8 << 20];
    static bool is_done;
    const char *fault = getenv("BAD_NETWORK");
    if (is_done || !fault || count < 10000)
        return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
    is_done = true;
    memcpy(changed, buf, (size_t)count);
    if (strcmp(fault, "flip") == 0)
        changed[count / 2] ^= 1;
    else if (strcmp(fault, "swell") == 0)
        count = sizeof changed;
    else
        dest = 2;
    return PMPI_Isend(changed, count, datatype, dest, tag, comm, request);
}

/* collectives SERIES: the references for a round. Every rank has a dense array of moments, and all
 * get the combined array. Prints the median seconds of MPI_Reduce with MPI_Bcast, of MPI_Allreduce,
 * and of a plain loop of sends to and from the root. */
#include <mpi.h>
#include <string.h>

#include "daemon/stats/moments.h"
#include "tests/bench/clocks.h"

#define REPEATS 3

static int rank, size, series;
static MPI_Datatype moments_type;
static MPI_Op combine_op;
static struct moments *own, *total, *other;

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature */
static void combine(void *from, void *into, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        moments_combine((struct moments *)into + i, (struct moments *)from + i);
}

static void reduce_and_broadcast(void)
{
    MPI_Reduce(own, total, series, moments_type, combine_op, 0, MPI_COMM_WORLD);
    MPI_Bcast(total, series, moments_type, 0, MPI_COMM_WORLD);
}

static void allreduce(void)
{
    MPI_Allreduce(own, total, series, moments_type, combine_op, MPI_COMM_WORLD);
}

static void send_loop(void)
{
    if (rank > 0) {
        MPI_Send(own, series, moments_type, 0, 0, MPI_COMM_WORLD);
        MPI_Recv(total, series, moments_type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        return;
    }
    memcpy(total, own, (size_t)series * sizeof *own);
    for (int from = 1; from < size; from++) {
        MPI_Recv(other, series, moments_type, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        combine(other, total, &series, NULL);
    }
    for (int to = 1; to < size; to++)
        MPI_Send(total, series, moments_type, to, 0, MPI_COMM_WORLD);
}

/* Until the last rank has the result, after one turn to warm up. */
static double time_of(void (*way)(void))
{
    double seconds[REPEATS + 1];
    for (int i = 0; i <= REPEATS; i++) {
        memset(total, 0, (size_t)series * sizeof *total);
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        way();
        seconds[i] = MPI_Wtime() - start;
        MPI_Allreduce(MPI_IN_PLACE, &seconds[i], 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        REQUIRE(total[0].count.hi == size && total[series - 1].count.hi == size);
    }
    return median_of(seconds + 1, REPEATS);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Type_contiguous(sizeof *own / sizeof(double), MPI_DOUBLE, &moments_type);
    MPI_Type_commit(&moments_type);
    MPI_Op_create(combine, 1, &combine_op);
    series = (int)strtol(argv[1], NULL, 10);
    own = calloc(3 * (size_t)series, sizeof *own);
    total = own + series;
    other = total + series;
    for (int i = 0; i < series; i++)
        own[i] = moments_of_sample(i + rank, 1);

    double first = time_of(reduce_and_broadcast), second = time_of(allreduce);
    double third = time_of(send_loop);
    if (rank == 0)
        printf("%.6f %.6f %.6f\n", first, second, third);
    free(own);
    MPI_Finalize();
    return 0;
}

/* An MPI job that reports each rank's step time, and then prints what the cluster makes of it. */
#include <mpi.h>
#include <stdio.h>
#include <welford.h>

#define STEPS 100

static void work(int rank)
{
    for (volatile int i = 0; i < 100000 * (rank + 1); i++)
        continue;
}

static welford_status run_steps(welford *handle, int rank)
{
    char tag[32];
    snprintf(tag, sizeof tag, "rank=%d", rank);
    welford_series series;
    welford_status status =
        welford_series_open(handle, "step.seconds", (const char *[]){tag, NULL}, &series);
    for (int step = 0; status == WELFORD_OK && step < STEPS; step++) {
        double start = MPI_Wtime();
        work(rank);
        status = welford_push(handle, series, MPI_Wtime() - start);
    }
    return status == WELFORD_OK ? welford_flush(handle, 10000) : status;
}

static welford_status print_times(welford *handle)
{
    struct welford_query query = WELFORD_QUERY_INIT;
    query.pattern = "step.seconds";
    query.tags = (const char *[]){"rank=*", NULL};
    query.fresh = true;
    welford_answer *answer;
    welford_status status = welford_ask(handle, &query, 10000, &answer);
    for (size_t i = 0; i < welford_answer_size(answer); i++) {
        const struct welford_statistics *times = welford_answer_at(answer, i);
        for (const char *const *tag = times->tags; *tag; tag++)
            printf("%s%s", *tag, tag[1] ? " " : ": ");
        printf("%.0f steps, mean %.6f s, stddev %.6f s\n", times->count, times->mean,
               times->stddev);
    }
    welford_answer_free(answer);
    return status;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    welford *handle;
    welford_status status = welford_open(NULL, &handle); /* $WELFORD_SERVER */
    if (status == WELFORD_OK)
        status = run_steps(handle, rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (status == WELFORD_OK && rank == 0)
        status = print_times(handle);
    if (status != WELFORD_OK)
        fprintf(stderr, "rank %d: %s\n", rank, welford_error(handle));

    welford_close(handle, 0);
    MPI_Finalize();
    return status != WELFORD_OK;
}

/* Heat spreads along a rod whose ends are held at 100 and 0 degrees. Each MPI rank has a piece of
 * it, and reports the largest change there. The program never decides that it is done:
 * heat-job.sh does, and sends SIGUSR1. */
#include <math.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <welford.h>

#define CELLS 8 /* a rank */
#define HOT 100.0
#define DIFFUSION 0.4 /* stable up to 0.5 */
#define STEPS_A_REPORT 100

struct piece {
    int rank, left, right;
    double cells[CELLS + 2]; /* between a copy of each neighbour's nearest cell, or a fixed end */
};

static volatile sig_atomic_t told_to_stop;

static void on_stop(int number)
{
    told_to_stop = number;
}

/* Returns the largest change. */
static double step(struct piece *piece)
{
    double *cells = piece->cells, before[CELLS + 2], largest = 0;
    MPI_Sendrecv(&cells[CELLS], 1, MPI_DOUBLE, piece->right, 0, &cells[0], 1, MPI_DOUBLE,
                 piece->left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&cells[1], 1, MPI_DOUBLE, piece->left, 0, &cells[CELLS + 1], 1, MPI_DOUBLE,
                 piece->right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    memcpy(before, cells, sizeof before);
    for (int i = 1; i <= CELLS; i++) {
        double change = DIFFUSION * (before[i - 1] - 2 * before[i] + before[i + 1]);
        cells[i] += change;
        largest = fmax(largest, fabs(change));
    }
    return largest;
}

static void simulate(struct piece *piece, welford *handle, welford_series change)
{
    for (int stop = 0; !stop;) {
        for (int i = 1; i < STEPS_A_REPORT; i++)
            step(piece);
        /* A push never blocks. If it is refused, a later one takes its place. */
        welford_push(handle, change, step(piece));
        stop = told_to_stop;
        MPI_Allreduce(MPI_IN_PLACE, &stop, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    }
}

/* The one argument is the tag `job`, so that an earlier job's samples cannot end this one. */
int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    signal(SIGUSR1, on_stop);

    char job_tag[256], rank_tag[32];
    snprintf(job_tag, sizeof job_tag, "job=%s", argc > 1 ? argv[1] : "heat");
    snprintf(rank_tag, sizeof rank_tag, "rank=%d", rank);
    const char *tags[] = {job_tag, rank_tag, NULL};
    welford *handle;
    welford_series change = 0;
    if (welford_open(NULL, &handle) != WELFORD_OK ||
        welford_series_open(handle, "heat.change", tags, &change) != WELFORD_OK) {
        fprintf(stderr, "rank %d: %s\n", rank, welford_error(handle));
        MPI_Abort(MPI_COMM_WORLD, 1);
    }

    struct piece piece = {rank,
                          rank > 0 ? rank - 1 : MPI_PROC_NULL,
                          rank + 1 < size ? rank + 1 : MPI_PROC_NULL,
                          {rank == 0 ? HOT : 0}};
    simulate(&piece, handle, change);
    printf("rank %d: from %.4f to %.4f degrees\n", rank, piece.cells[1], piece.cells[CELLS]);

    welford_close(handle, 5000);
    MPI_Finalize();
    return 0;
}

/* An MPI program that knows nothing of Welford. Its first argument says what it does. */
#include <malloc.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int rank, size;

#ifdef THREAD_LOCAL_BYTES
_Thread_local char private_array[THREAD_LOCAL_BYTES];
#endif

/* Rank 0 calls no MPI until the file exists, and then sends each other rank a message. */
static void hold(const char *path)
{
    while (access(path, F_OK) != 0)
        usleep(10000);
    for (int to = 1; to < size; to++)
        MPI_Send(&to, 1, MPI_INT, to, 0, MPI_COMM_WORLD);
}

static void *receive(void *unused)
{
    int value;
    MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (value != rank)
        abort();
    return unused;
}

static void poll_with_sleeps(void)
{
    for (int found = 0; !found; usleep(2000))
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    receive(NULL);
}

static void spin(void)
{
    int value, done = 0;
    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    while (!done)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static void *talk_to_self(void *tag)
{
    for (int sent = 0, got; sent < 50; sent++) {
        MPI_Sendrecv(&sent, 1, MPI_INT, 0, *(int *)tag, &got, 1, MPI_INT, 0, *(int *)tag,
                     MPI_COMM_SELF, MPI_STATUS_IGNORE);
        if (got != sent)
            abort();
    }
    return NULL;
}

/* Threads come and go, a child exits as a program does, and then one more thread waits. */
static void use_threads_and_fork(void)
{
    pthread_t threads[4];
    int tags[] = {0, 1, 2, 3}, status;
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, talk_to_self, &tags[i]);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    if (fork() == 0)
        exit(7);
    if (wait(&status) < 0 || status != 7 << 8)
        abort();
    pthread_create(&threads[0], NULL, receive, NULL);
    pthread_join(threads[0], NULL);
}

/* malloc_stats writes with the heap locked, and SIGPIPE comes at that moment. */
static void exit_from_a_signal_inside_malloc(void)
{
    int ends[2];
    if (pipe(ends) != 0)
        abort();
    close(ends[0]);
    dup2(ends[1], STDERR_FILENO);
    signal(SIGPIPE, exit);
    malloc_stats();
}

static void add_up(void)
{
    int sum;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("sum %d\n", sum);
}

int main(int argc, char **argv)
{
    const char *mode = argv[1];
    int level;
    if (strcmp(mode, "threads") == 0)
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    else
        MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (strcmp(mode, "hold") == 0)
        hold(argv[2]);
    else if (strcmp(mode, "receive") == 0)
        receive(NULL);
    else if (strcmp(mode, "sleep") == 0)
        poll_with_sleeps();
    else if (strcmp(mode, "spin") == 0)
        spin();
    else if (strcmp(mode, "threads") == 0)
        use_threads_and_fork();
    else if (strcmp(mode, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 9);
    else if (strcmp(mode, "exit") == 0)
        exit(5);
    else if (strcmp(mode, "signal") == 0)
        exit_from_a_signal_inside_malloc();
    else
        add_up();
    return MPI_Finalize();
}

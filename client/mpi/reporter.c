#include "client/mpi/reporter.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "client/mpi/identity.h"
#include "client/mpi/loader.h"
#include "client/mpi/names.h"
#include "client/mpi/slices.h"
#include "client/mpi/warning.h"

#define MS INT64_C(1000000)
#define SECOND (1000 * MS)

/* A sample is the seconds of one slice of time. So the sum is the rank's total, and the means of
 * ranks can be compared however many calls each makes. */
#define SLICE_NS (100 * MS)
#define SLICES_PER_PUSH 10
/* A thread that wakes later than this has not just waited for its turn on a core. */
#define USUAL_DELAY_NS (10 * MS)
#define OPEN_WAIT_NS (250 * MS)
#define FLUSH_NS (1500 * MS)
#define STOP_WAIT_NS (2000 * MS)
#define WINDOW_BYTES (4 << 20)

enum {
    COMPUTE,
    WAIT,
    COLUMNS
};

static struct {
    _Atomic pid_t process; /* that has the thread, or 0 */
    pthread_t thread;
    sem_t opened, must_stop;
    const char *const *tags;
    long world_size; /* 0 unless this rank reports it */

    struct libwelford library;
    welford *handle;
    welford_series series[COLUMNS];
    struct slices slices;
    int64_t read_ns, read_cpu_ns; /* when the waits were last read */
    size_t rows;
    double values[SLICES_PER_PUSH][COLUMNS], weights[SLICES_PER_PUSH][COLUMNS];
} reporter;

static int64_t now_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

static struct timespec timespec_of(int64_t ns)
{
    return (struct timespec){ns / SECOND, ns % SECOND};
}

static bool is_posted_by(sem_t *semaphore, int64_t deadline_ns)
{
    struct timespec deadline = timespec_of(deadline_ns);
    while (sem_clockwait(semaphore, CLOCK_MONOTONIC, &deadline) != 0)
        if (errno != EINTR)
            return false;
    return true;
}

static bool succeeds(welford_status status)
{
    if (status != WELFORD_OK)
        warning_give(reporter.library.error(reporter.handle));
    return status == WELFORD_OK;
}

static bool open_series(const char *name, welford_series *series)
{
    return succeeds(reporter.library.series_open(reporter.handle, name, reporter.tags, series));
}

static bool open_handle(void)
{
    welford_series size;
    return succeeds(reporter.library.open(NULL, &reporter.handle)) &&
           succeeds(reporter.library.set_window_bytes(reporter.handle, WINDOW_BYTES)) &&
           open_series(SERIES_COMPUTE, &reporter.series[COMPUTE]) &&
           open_series(SERIES_WAIT, &reporter.series[WAIT]) &&
           (reporter.world_size <= 0 ||
            (open_series(SERIES_WORLD_SIZE, &size) &&
             succeeds(reporter.library.push(reporter.handle, size, (double)reporter.world_size))));
}

static void push_rows(void)
{
    if (reporter.rows > 0)
        succeeds(reporter.library.push_columns_weighted(reporter.handle, reporter.series,
                                                        *reporter.values, *reporter.weights,
                                                        reporter.rows, COLUMNS));
    reporter.rows = 0;
}

static void add_row(double waiting_share, int64_t span_ns)
{
    double *values = reporter.values[reporter.rows], *weights = reporter.weights[reporter.rows];
    values[WAIT] = waiting_share * SLICE_NS / SECOND;
    values[COMPUTE] = (1 - waiting_share) * SLICE_NS / SECOND;
    weights[WAIT] = weights[COMPUTE] = (double)span_ns / SLICE_NS;
    if (++reporter.rows == SLICES_PER_PUSH)
        push_rows();
}

/* Takes the samples of the time since the last reading. This thread was due to run at `due_ns`. If
 * it is late, and the process used no CPU meanwhile, then the process was stopped. */
static void take_samples(int64_t due_ns)
{
    static struct waits_reading readings[WAITS_MAX_THREADS];
    int64_t cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID), end_ns = now_ns();
    size_t count = waits_read(readings, end_ns);
    int64_t span_ns = end_ns - reporter.read_ns, late_ns = end_ns - due_ns;
    int64_t unused_ns = span_ns - (cpu_ns - reporter.read_cpu_ns);
    int64_t stopped_ns = late_ns <= USUAL_DELAY_NS ? 0 : late_ns < unused_ns ? late_ns : unused_ns;
    double share = slices_waiting_share(&reporter.slices, readings, count, span_ns, stopped_ns);
    reporter.read_ns = end_ns;
    reporter.read_cpu_ns = cpu_ns;

    /* A long span gives a sample for each slice, since a comparison takes one heavy sample for a
     * single stall. The weights keep the sum exact. */
    int64_t slice_count = span_ns < SLICE_NS ? 1 : (span_ns + SLICE_NS / 2) / SLICE_NS;
    for (int64_t i = 0; i < slice_count; i++)
        add_row(share, span_ns / slice_count);
}

static void report_until_stopped(void)
{
    for (;;) {
        int64_t due_ns = reporter.read_ns + SLICE_NS, sleep_ns = now_ns();
        bool must_stop = is_posted_by(&reporter.must_stop, due_ns);
        take_samples(due_ns > sleep_ns ? due_ns : sleep_ns);
        if (must_stop)
            return;
        succeeds(reporter.library.poll(reporter.handle));
    }
}

/* Connecting fails at once if no node listens, where a flush would keep trying. */
static void flush(void)
{
    int64_t deadline_ns = now_ns() + FLUSH_NS;
    push_rows();
    if (!succeeds(reporter.library.connect(reporter.handle, FLUSH_NS / MS)))
        return;
    int64_t left_ms = (deadline_ns - now_ns()) / MS;
    succeeds(reporter.library.flush(reporter.handle, left_ms > 0 ? (int)left_ms : 0));
}

static void *run(void *unused)
{
    pthread_setname_np(pthread_self(), "welford");
    bool is_open = open_handle();
    sem_post(&reporter.opened);
    if (is_open) {
        report_until_stopped();
        flush();
    }
    reporter.library.close(reporter.handle, 0);
    return unused;
}

/* The thread blocks every signal, so that each still goes to one of the program's. */
static bool start_thread(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&reporter.thread, NULL, run, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

/* Returns NULL, or why it failed. */
static const char *start(void)
{
    const char *failure = loader_open_libwelford(&reporter.library);
    if (failure)
        return failure;
    if (!(reporter.tags = identity_tags()))
        return "out of memory";
    reporter.world_size = identity_rank() == 0 ? identity_world_size() : 0;
    reporter.read_ns = now_ns();
    reporter.read_cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    sem_init(&reporter.opened, 0, 0);
    sem_init(&reporter.must_stop, 0, 0);
    if (!start_thread())
        return "no thread can be started";
    reporter.process = getpid();
    /* Without MPI_Finalize, the thread must still end before GnuTLS is torn down. */
    atexit(reporter_stop);
    /* Opening reads the environment first, which the program may go on to change. It may then hang
     * on a name server or a file system, which the program must not wait for. */
    is_posted_by(&reporter.opened, now_ns() + OPEN_WAIT_NS);
    return NULL;
}

void reporter_start(void)
{
    static atomic_bool has_started;
    if (atomic_exchange(&has_started, true))
        return;
    warning_set_up();
    const char *failure = start();
    if (failure)
        warning_give(failure);
}

void reporter_stop(void)
{
    if (atomic_exchange(&reporter.process, 0) != getpid())
        return;
    sem_post(&reporter.must_stop);
    struct timespec deadline = timespec_of(now_ns() + STOP_WAIT_NS);
    if (pthread_clockjoin_np(reporter.thread, NULL, CLOCK_MONOTONIC, &deadline) != 0)
        warning_give("a name server, a file or the node did not answer in time");
}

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
#include "client/mpi/pause.h"
#include "client/mpi/slices.h"
#include "client/mpi/warning.h"

#define MS INT64_C(1000000)
#define SECOND (1000 * MS)

#define SLICE_MS 100 /* between two readings of the waits */
/* A stop is measured by how late it makes a reading. So after one, readings are close together for
 * a while, in case the process is being slowed by many short stops. */
#define SHORT_SLICE_MS 2
#define SHORT_SLICES_NS (3 * SECOND)
#define PUSH_NS (950 * MS)
#define OPEN_WAIT_NS (250 * MS)
/* The waits at the end are counted in turns, so that a stop of the process uses up only one. */
#define TURN_MS 100
#define FLUSH_TURNS 15
#define STOP_TURNS 20
#define WINDOW_BYTES (4 << 20)
#define STACK_BYTES (2 << 20)

enum {
    COMPUTE,
    WAIT,
    SERIES_COUNT
};

static struct {
    _Atomic pid_t process; /* that has the thread, or 0 */
    pthread_t thread;
    sem_t opened;
    struct pause pause;
    const char *const *tags;
    long world_size; /* 0 unless this rank reports it */

    struct libwelford library;
    welford *handle;
    welford_series series[SERIES_COUNT];
    struct slices slices;
    int64_t read_ns, read_cpu_ns; /* when the waits were last read */
    int64_t span_ns, waited_ns;   /* that have yet to be pushed */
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

/* Each millisecond is a sample, which is 1 in one series and 0 in the other. So a mean is a share
 * of the time, however many calls a rank makes. And the variance depends on that share alone: a
 * pause that all ranks sit through is not noise that hides the slow one from a comparison. */
static void push_span(void)
{
    if (reporter.span_ns == 0)
        return;
    double count = (double)reporter.span_ns / MS;
    double waiting = (double)reporter.waited_ns / (double)reporter.span_ns;
    double means[] = {[COMPUTE] = 1 - waiting, [WAIT] = waiting};
    double m2 = count * waiting * (1 - waiting);
    succeeds(reporter.library.push_summaries(reporter.handle, reporter.series,
                                             (double[]){count, count}, means, (double[]){m2, m2},
                                             (double[]){means[0] == 1, means[1] == 1},
                                             (double[]){means[0] > 0, means[1] > 0}, SERIES_COUNT));
    reporter.span_ns = reporter.waited_ns = 0;
}

/* Reads the waits since the last reading. For as long as this thread is late after `due_ns`, and
 * the process used no CPU, the process was stopped. A busy core can also make the thread a little
 * late, so that takes `was_stopped` or a whole slice. */
static void read_slice(int64_t due_ns, bool was_stopped)
{
    static struct waits_reading readings[WAITS_MAX_THREADS];
    int64_t cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID), end_ns = now_ns();
    size_t count = waits_read(readings, end_ns);
    int64_t span_ns = end_ns - reporter.read_ns, late_ns = end_ns - due_ns;
    int64_t unused_ns = span_ns - (cpu_ns - reporter.read_cpu_ns);
    int64_t stopped_ns = 0;
    if (was_stopped || late_ns > SLICE_MS * MS)
        stopped_ns = late_ns < unused_ns ? late_ns : unused_ns;
    reporter.waited_ns += slices_waited_ns(&reporter.slices, readings, count, span_ns, stopped_ns);
    reporter.span_ns += span_ns;
    reporter.read_ns = end_ns;
    reporter.read_cpu_ns = cpu_ns;
}

static void report_until_end(void)
{
    int64_t short_until_ns = 0, poll_ns = 0;
    for (;;) {
        int64_t start_ns = now_ns();
        int ms = start_ns < short_until_ns ? SHORT_SLICE_MS : SLICE_MS;
        enum waking waking = pause_sleep(&reporter.pause, ms);
        read_slice(start_ns + ms * MS, waking == WOKE_AFTER_STOP);
        if (waking == WOKE_TO_END)
            return;
        if (waking == WOKE_AFTER_STOP)
            short_until_ns = reporter.read_ns + SHORT_SLICES_NS;
        if (reporter.span_ns >= PUSH_NS)
            push_span();
        if (reporter.read_ns >= poll_ns) {
            succeeds(reporter.library.poll(reporter.handle));
            poll_ns = reporter.read_ns + SLICE_MS * MS;
        }
    }
}

/* Connecting fails at once if no node listens, where a flush would keep trying. */
static void flush(void)
{
    push_span();
    welford_status status = WELFORD_TIMED_OUT;
    for (int turn = 0; turn < FLUSH_TURNS && status == WELFORD_TIMED_OUT; turn++) {
        status = reporter.library.connect(reporter.handle, TURN_MS);
        if (status == WELFORD_OK)
            status = reporter.library.flush(reporter.handle, TURN_MS);
    }
    if (status == WELFORD_TIMED_OUT)
        warning_give("the node did not answer in time");
    else
        succeeds(status);
}

static void *run(void *unused)
{
    pthread_setname_np(pthread_self(), "welford");
    bool is_open = open_handle();
    sem_post(&reporter.opened);
    if (is_open) {
        report_until_end();
        flush();
    }
    reporter.library.close(reporter.handle, 0);
    return unused;
}

/* The thread blocks every signal, so that each still goes to one of the program's. glibc takes a
 * thread's copy of the program's thread-local data out of its stack, and may leave only 8 KiB. */
static bool start_thread(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES + loader_thread_local_bytes());
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&reporter.thread, &attributes, run, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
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
    if (!pause_open(&reporter.pause))
        return "no file descriptor is free";
    if (!start_thread())
        return "no thread can be started";
    reporter.process = getpid();
    atexit(reporter_stop); /* for a program that skips MPI_Finalize */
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
    pause_end(&reporter.pause);
    for (int turn = 0; turn < STOP_TURNS; turn++) {
        struct timespec deadline = timespec_of(now_ns() + TURN_MS * MS);
        if (pthread_clockjoin_np(reporter.thread, NULL, CLOCK_MONOTONIC, &deadline) == 0)
            return;
    }
    warning_give("a name server, a file or the node did not answer in time");
}

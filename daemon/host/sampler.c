#include "daemon/host/sampler.h"

#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/system.h"
#include "daemon/host/reader.h"
#include "proto/number.h"

#define SECOND_US INT64_C(1000000)
#define DEAR_INTERVALS 10   /* between a dear reader's readings */
#define RESCAN_INTERVALS 60 /* between the searches for devices */
#define HANG_SECONDS 3

static const struct reader_kind *const kinds[] = {
    &host_cpu_reader,      &host_pressure_reader, &host_memory_reader,     &host_disk_reader,
    &host_network_reader,  &host_event_reader,    &host_space_reader,      &host_frequency_reader,
    &host_throttle_reader, &host_energy_reader,   &host_infiniband_reader, &host_sensor_reader,
};

_Static_assert(LENGTH(kinds) == HOST_READERS, "the node keeps a place for each reader");

static struct reader readers[HOST_READERS];
static int64_t interval_us;

/* A thread that hangs keeps the process' files open, and mpirun waits for standard error to close.
 */
static _Noreturn void leave(void)
{
    closefrom(0);
    _exit(0);
}

/* It waits while the pipe is full. The next reading's gains then cover that time. */
static void send_report(const struct host_report *report)
{
    if (write(STDOUT_FILENO, report, sizeof *report) < 0)
        leave();
}

static struct host_report empty_report(const struct reader *reader)
{
    struct host_report report = {.reader = (unsigned)(reader - readers)};
    host_values_clear(&report.values);
    return report;
}

/* That many intervals, but no more seconds than that, and no less than one interval. */
static int64_t pace_us(int64_t intervals)
{
    return int64_max(interval_us, intervals * int64_min(interval_us, SECOND_US));
}

/* All hosts read at the same multiples of the period. Their figures then cover the same time, and a
 * job whose ranks wait for each other is disturbed once, not once for each host. */
static int64_t until_next_us(int64_t period_us)
{
    return period_us / 2 + period_us - (clock_unix_us() + period_us / 2) % period_us;
}

static void *run_reader(void *argument)
{
    struct reader *reader = argument;
    int64_t period_us = pace_us(reader->kind->is_dear ? DEAR_INTERVALS : 1), rescan_us = 0;
    for (bool is_first = true;; is_first = false) {
        int64_t now_us = clock_monotonic_us();
        reader->must_rescan = now_us >= rescan_us;
        if (reader->must_rescan)
            rescan_us = now_us + pace_us(RESCAN_INTERVALS) - period_us / 2;
        reader->report = empty_report(reader);
        reader->kind->read(reader);
        reader_announce(reader, "");
        send_report(&reader->report);
        /* Most series need two readings, so the second comes soon. */
        int64_t wait_us = is_first ? int64_min(interval_us, SECOND_US) : until_next_us(period_us);
        descriptors_wait(NULL, 0, clock_monotonic_us() + wait_us);
    }
    return NULL;
}

/* It counts its own turns and not the time, so that a pause of the whole process is no hang. The
 * lock keeps the reader's next report behind this one. */
static void check_for_hang(struct reader *reader)
{
    pthread_mutex_lock(&reader->lock);
    if (reader->path[0] && ++reader->seconds_in_call == HANG_SECONDS) {
        struct host_report report = empty_report(reader);
        snprintf(report.trouble, sizeof report.trouble, "a read of %s hangs",
                 TEXT_EXCERPT(text_of(reader->path)));
        send_report(&report);
    }
    pthread_mutex_unlock(&reader->lock);
}

void host_sampler_run(const char *interval_ms)
{
    uint64_t ms;
    if (!number_parse_whole(interval_ms, strlen(interval_ms), 1, UINT32_MAX, &ms))
        log_fatal("only welfordd runs " HOST_SAMPLER_NAME);
    interval_us = (int64_t)ms * 1000;
    prctl(PR_SET_NAME, HOST_SAMPLER_NAME);
    for (size_t i = 0; i < HOST_READERS; i++) {
        readers[i].kind = kinds[i];
        readers[i].state = must_zalloc(kinds[i]->state_size);
        pthread_mutex_init(&readers[i].lock, NULL);
        thread_start(kinds[i]->name, run_reader, &readers[i]);
    }
    /* The pipe has an error once the node has closed it, or has died. */
    for (struct pollfd node = {.fd = STDOUT_FILENO}; poll(&node, 1, 1000) <= 0;)
        for (size_t i = 0; i < HOST_READERS; i++)
            check_for_hang(&readers[i]);
    leave();
}

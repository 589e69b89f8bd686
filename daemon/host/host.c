/* --sample-host as a protocol. The first worker runs the sampler, and adds what that reports. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <strings.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/config/values.h"
#include "daemon/host/report.h"
#include "daemon/host/sampler.h"
#include "daemon/server/protocol.h"
#include "daemon/server/status.h"
#include "proto/duration.h"

#define LEAST_INTERVAL_MS 100 /* the kernel counts the CPUs' time in steps of 10 ms */
#define MOST_INTERVAL_MS 3600000
#define RESTART_TICKS (2000 / WORKER_TICK_MS)
#define SILENCE_MS 10000 /* past two intervals, until a silent sampler is in trouble */
#define EXIT_WAIT_MS 100
#define SENDER "this host"

extern const struct protocol host_protocol;

struct host_settings {
    int64_t interval_ms; /* 0: off */
};

struct host_node {
    pid_t sampler; /* 0 if there is none */
    int pipe;
    int64_t quiet_ticks; /* since the sampler's last report, or its start or end */

    /* Any worker reads the rest, for a status. Only the first changes it. */
    pthread_mutex_t lock;
    int64_t reported_us; /* 0 if never */
    unsigned points[HOST_READERS];
    char troubles[HOST_READERS + 1][HOST_TROUBLE_SIZE]; /* the last is that of the whole sampler */
};

static int64_t interval_ms_of(const struct service *service)
{
    return ((const struct host_settings *)protocol_settings(&host_protocol, service))->interval_ms;
}

/* Only the first node of a host samples it. Otherwise a sum over the cluster would count the host
 * several times, and a comparison would take its copies for peers that agree. */
static bool is_sampled_by(const struct service *service)
{
    return interval_ms_of(service) > 0 && service->seat->port_offset == 0;
}

/* The flag was meant for this node, and the first one does not do as it says. */
static bool is_passed_over(const struct service *service)
{
    return interval_ms_of(service) > 0 && seat_is_unlike_first(service->seat, "sample-host");
}

/* Returns NULL unless this is the worker that samples. */
static struct host_node *node_of(const struct worker *worker)
{
    bool samples = worker->number == 0 && is_sampled_by(worker->service);
    return samples ? protocol_node(&host_protocol, worker->service) : NULL;
}

static void set_trouble(struct host_node *node, size_t place, const char *trouble)
{
    if (strcmp(node->troubles[place], trouble) == 0)
        return;
    if (*trouble)
        log_warning("--sample-host: %s", trouble);
    pthread_mutex_lock(&node->lock);
    snprintf(node->troubles[place], HOST_TROUBLE_SIZE, "%s", trouble);
    pthread_mutex_unlock(&node->lock);
}

/* ---- The sampler's process ---- */

/* Returns an errno, or 0. The sampler gets none of the node's files but standard error, and takes
 * no signal that is sent to the node's whole group. */
static int spawn_sampler(pid_t *sampler, int output, int64_t interval_ms)
{
    char name[] = HOST_SAMPLER_NAME, interval[24];
    snprintf(interval, sizeof interval, "%lld", (long long)interval_ms);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    /* This path gives the node's own release, also after an upgrade has replaced the file. */
    int code = posix_spawn(sampler, "/proc/self/exe", &files, &attributes,
                           (char *[]){name, interval, NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return code;
}

static void start_sampler(struct host_node *node, int64_t interval_ms)
{
    node->quiet_ticks = 0;
    int ends[2], code = pipe2(ends, O_CLOEXEC) == 0 ? 0 : errno;
    if (code == 0) {
        code = spawn_sampler(&node->sampler, ends[1], interval_ms);
        close(ends[1]);
        node->pipe = ends[0];
        fcntl(node->pipe, F_SETFL, O_NONBLOCK);
        if (code != 0)
            close(node->pipe);
    }
    if (code != 0) {
        char trouble[HOST_TROUBLE_SIZE];
        snprintf(trouble, sizeof trouble, "cannot start " HOST_SAMPLER_NAME ": %s", strerror(code));
        set_trouble(node, HOST_READERS, trouble);
        node->sampler = 0;
    }
}

/* The sampler exits when its pipe closes. One with a read that hangs is left behind. */
static void end_sampler(struct host_node *node)
{
    close(node->pipe);
    for (int ms = 0; waitpid(node->sampler, NULL, WNOHANG) == 0; ms++) {
        if (ms == EXIT_WAIT_MS) {
            kill(node->sampler, SIGKILL);
            break;
        }
        usleep(1000);
    }
    node->sampler = 0;
    node->quiet_ticks = 0;
}

/* ---- Its reports ---- */

static void add_value(struct worker *worker, const struct host_series *of, double value)
{
    struct tag tags[KEY_MAX_TAGS] = {{text_of("node"), text_of(worker->service->seat->node)}};
    struct feed_series series;
    struct error error;
    if (!feed_hold(&worker->feed, text_of(of->name), tags, 1,
                   of->is_counter ? POINT_INCREMENT : POINT_GAUGE, &series, &error)) {
        tally_add(&worker->intake.refusals, &error, 1);
        return;
    }
    feed_add(&worker->feed, series, value, POINT_NOW);
    feed_release(&worker->feed, series);
}

static void take_report(struct worker *worker, struct host_node *node,
                        const struct host_report *report)
{
    unsigned points = 0;
    for (size_t i = 0; i < HOST_METRIC_COUNT; i++)
        if (!isnan(report->values.of[i])) {
            add_value(worker, &host_series[i], report->values.of[i]);
            points++;
        }
    set_trouble(node, report->reader, report->trouble);
    pthread_mutex_lock(&node->lock);
    node->points[report->reader] = points;
    node->reported_us = clock_monotonic_us();
    pthread_mutex_unlock(&node->lock);
}

/* Each report is written at once, so a read gives whole ones. The scratch holds a full pipe. */
static void take_reports(struct worker *worker, struct host_node *node)
{
    struct host_report *reports = (struct host_report *)worker->scratch;
    ssize_t size =
        read(node->pipe, reports, WORKER_SCRATCH_BYTES / sizeof *reports * sizeof *reports);
    if (size == 0) {
        end_sampler(node);
        set_trouble(node, HOST_READERS, HOST_SAMPLER_NAME " has ended, and will be started again");
    }
    if (size <= 0)
        return;
    node->quiet_ticks = 0;
    set_trouble(node, HOST_READERS, "");
    worker_begin_feed(worker, SENDER);
    for (size_t i = 0; i < (size_t)size / sizeof *reports; i++)
        take_report(worker, node, &reports[i]);
    worker_took_unacknowledged(worker, SENDER);
}

/* ---- Its row in the table of protocols ---- */

static bool open_node(struct service *service, struct error *error)
{
    (void)error;
    struct host_node *node = protocol_node(&host_protocol, service);
    pthread_mutex_init(&node->lock, NULL);
    if (is_passed_over(service))
        set_trouble(node, HOST_READERS,
                    "only the first rank on a host samples it. Give that rank this --sample-host");
    return true;
}

static void close_node(struct service *service)
{
    struct host_node *node = protocol_node(&host_protocol, service);
    if (node->sampler)
        end_sampler(node);
    pthread_mutex_destroy(&node->lock);
}

static void start(struct worker *worker)
{
    if (node_of(worker))
        start_sampler(node_of(worker), interval_ms_of(worker->service));
}

/* The worker wakes for its tick anyway, so reports wait for that. */
static void tick(struct worker *worker)
{
    struct host_node *node = node_of(worker);
    if (!node || worker->draining)
        return;
    int64_t interval_ms = interval_ms_of(worker->service);
    node->quiet_ticks++;
    if (node->sampler)
        take_reports(worker, node);
    else if (node->quiet_ticks >= RESTART_TICKS)
        start_sampler(node, interval_ms);
    if (node->quiet_ticks * WORKER_TICK_MS > 2 * interval_ms + SILENCE_MS)
        set_trouble(node, HOST_READERS, HOST_SAMPLER_NAME " sends nothing");
}

static void drain(struct worker *worker)
{
    struct host_node *node = node_of(worker);
    if (node && node->sampler)
        take_reports(worker, node);
}

static void describe(struct service *service, Welford__Status *status, struct arena *arena)
{
    if (!is_sampled_by(service) && !is_passed_over(service))
        return;
    struct host_node *node = protocol_node(&host_protocol, service);
    Welford__Source *source = status_add_source(status, arena);
    source->kind = arena_copy_string(arena, "host");
    char *end = source->error =
        arena_alloc(arena, sizeof node->troubles + 2 * LENGTH(node->troubles));
    *end = '\0';
    pthread_mutex_lock(&node->lock);
    for (size_t i = 0; i < LENGTH(node->troubles); i++)
        if (*node->troubles[i])
            end = stpcpy(stpcpy(end, end > source->error ? "; " : ""), node->troubles[i]);
    for (size_t i = 0; i < HOST_READERS; i++)
        source->points += node->points[i];
    source->age_seconds =
        node->reported_us ? (double)(clock_monotonic_us() - node->reported_us) / 1e6 : NAN;
    pthread_mutex_unlock(&node->lock);
}

static bool parse_interval(const struct config_option *option, const char *text, void *field,
                           struct error *error)
{
    int64_t *ms = field;
    *ms = 0;
    if (strcasecmp(text, "off") == 0)
        return true;
    return value_duration.parse(option, text, field, error) &&
           ((*ms >= LEAST_INTERVAL_MS && *ms <= MOST_INTERVAL_MS) ||
            error_set(error, REASON(BAD_REQUEST), "\"%s\" is not from 100ms to 1h, or off",
                      TEXT_EXCERPT(text_of(text))));
}

static void describe_interval(const void *field, char out[VALUE_TEXT_SIZE])
{
    int64_t ms = *(const int64_t *)field;
    stpcpy(out, ms ? duration_format(ms, (char[DURATION_TEXT_SIZE]){0}) : "off");
}

static const struct value_type value_interval = {parse_interval, NULL, describe_interval};

static const struct config_option options[] = {
    {"sample-host", "DURATION",
     "sample this host's CPU, memory, disks and network so often, or off", &value_interval,
     offsetof(struct host_settings, interval_ms), .by_default = "off"},
    {0},
};

const struct protocol host_protocol = {
    .options = {"the host", options, sizeof(struct host_settings)},
    .node_size = sizeof(struct host_node),
    .open = open_node,
    .describe = describe,
    .close = close_node,
    .start = start,
    .tick = tick,
    .drain = drain,
};

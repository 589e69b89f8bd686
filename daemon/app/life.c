#include "daemon/app/life.h"

#include <stdio.h>
#include <sys/prctl.h>

#include <malloc.h>

#include "daemon/app/protocols.h"
#include "daemon/app/reloader.h"
#include "daemon/base/log.h"
#include "daemon/server/loop.h"
#include "daemon/server/server.h"
#include "daemon/server/status.h"

#define TICK_MS 250
#define MIN_HANG_MS 2000
/* A lasting node's job goes on without it, so the node itself can wait longer for a thread. */
#define LASTING_HANG_MS 30000
/* The other ranks may be starting or ending for this much longer than the stall timeout. */
#define JOIN_GRACE_MS 90000
#define LEAVE_GRACE_MS 10000
#define REST_MS 3000
#define BUSY_RETURN_MS 30000
#define FAILING_DRAIN_MS 5000

/* The stage of a rank's life. The cluster's thread moves it on, and the main thread follows. */
enum stage {
    STAGE_JOINING,
    STAGE_RECOVERING,
    STAGE_SERVING,
    STAGE_DRAINING,
    STAGE_LEAVING,
    STAGE_LEFT,
};

static const int drain_signals[] = {SIGUSR1, SIGTERM, SIGINT};

struct life {
    const struct config *config;
    struct cluster *cluster;
    struct server server;
    struct reloader *reloader;
    struct pulse cluster_pulse, store_pulse;
    _Atomic enum stage reached;
    atomic_int status;
    uint64_t epoch; /* the last that a job has published; only the cluster's thread uses it */

    /* Only the main thread uses the rest. */
    uv_loop_t loop;
    uv_async_t bell;
    uv_timer_t tick;
    uv_signal_t signals[LENGTH(drain_signals)];
    enum stage stage;
    int64_t stage_ms,
        failing_drain_ms; /* counted in ticks, which stop while the process is stopped */
    int64_t rest_ms;
    uint64_t samples; /* at the last tick */
    bool asked_to_drain, interrupted;
};

/* ---- On the other threads ---- */

static void reach(struct life *life, enum stage stage)
{
    life->reached = stage;
    uv_async_send(&life->bell);
}

static struct store_setup store_setup_of(const struct config *config, const struct seat *seat)
{
    return (struct store_setup){
        .state_dir = config->state_dir,
        .cluster = seat->cluster,
        .host = config->node,
        .node = seat->node,
        .adopts = seat->adopts,
        .host_nodes = (const char *const *)seat->host_nodes.at,
        .sets_aside = config->restore || config->restored_as,
        .backup = seat->rank == 0 ? config->restore : NULL,
        .restored_as = config->restored_as,
    };
}

static bool on_prepare(void *context, const struct seat *seat, struct error *error)
{
    log_set_node(seat->node);
    struct store_setup setup = store_setup_of(((struct life *)context)->config, seat);
    return store_prepare(&setup, error);
}

static bool on_open(void *context, const struct seat *seat, struct store **store,
                    struct error *error)
{
    struct life *life = context;
    const struct config *config = life->config;
    struct store_setup setup = store_setup_of(config, seat);
    struct store *opened;
    if (!store_open(&opened, &setup, error))
        return false;
    *store = opened;
    return server_open(&life->server, protocols, config, seat, life->cluster, opened, error);
}

static void note_job(struct life *life, const struct snapshot *snapshot)
{
    if (snapshot->has_no_job)
        return;
    if (life->epoch == 0 || snapshot->epoch != life->epoch + 1)
        log_info("joined a job as rank %u of %u", snapshot->rank, snapshot->nodes_reporting);
    life->epoch = snapshot->epoch;
}

static void on_work(void *context, struct work work)
{
    struct life *life = context;
    if (work.kind == WORK_PUBLISH && life->config->launcher)
        note_job(life, work.snapshot);
    server_work(&life->server, work);
    if (work.kind == WORK_PUBLISH && life->reached < STAGE_SERVING)
        reach(life, STAGE_SERVING);
    else if (work.kind == WORK_DRAIN)
        reach(life, STAGE_DRAINING);
}

static void on_count(void *context, uint64_t *samples, uint64_t *refused)
{
    struct service *service = &((struct life *)context)->server.service;
    *samples = intake_counts_total(status_count_samples(service));
    *refused = refusals_total(&service->refusals);
}

static void on_joined(void *context)
{
    struct life *life = context;
    reloader_start(life->reloader, &life->server);
    reach(life, STAGE_RECOVERING);
}

static void on_leaving(void *context, int status)
{
    ((struct life *)context)->status = status;
    reach(context, STAGE_LEAVING);
}

static void on_left(void *context)
{
    reach(context, STAGE_LEFT);
}

static void on_committed(void *context, struct seal *seal)
{
    server_committed(&((struct life *)context)->server, seal);
}

/* ---- On the main thread ---- */

static void begin_serving(struct life *life)
{
    const struct service *service = &life->server.service;
    malloc_trim(0); /* what recovery read is freed, but the allocator would hold on to it */
    server_start(&life->server, &life->loop);
    char place[64] = "";
    if (!life->config->launcher)
        snprintf(place, sizeof place, " as rank %d of %d", service->seat->rank,
                 service->seat->size);
    log_info("serving on %s%s, with the %s fold; %s", life->server.listeners.at[0]->address, place,
             life->config->fold->name,
             service->durable ? "acknowledged samples are on disk"
                              : "samples are in memory only, as there is no --state-dir");
}

static void on_bell(uv_async_t *bell)
{
    struct life *life = bell->data;
    enum stage reached = life->reached;
    if (reached == life->stage)
        return;
    life->stage = reached;
    life->stage_ms = 0;
    if (reached == STAGE_SERVING)
        begin_serving(life);
    if (reached >= STAGE_DRAINING)
        server_stop_listening(&life->server);
    if (reached == STAGE_LEFT)
        uv_stop(&life->loop);
}

static void on_signal(uv_signal_t *signal, int number)
{
    struct life *life = signal->data;
    if (number == SIGINT && life->interrupted)
        log_fatal("interrupted again; stopping without a drain");
    life->interrupted |= number == SIGINT;
    bool stops_alone = life->config->launcher && number != SIGUSR1;
    if (life->asked_to_drain)
        return;
    life->asked_to_drain = true;
    log_info("%s, on SIG%s", stops_alone ? "stopping this node" : "draining the cluster",
             sigabbrev_np(number));
    (stops_alone ? cluster_stop_node : cluster_drain)(life->cluster);
}

static void check_pulse(const struct life *life, struct pulse *pulse, const char *thread)
{
    int64_t silent_ms = (int64_t)pulse_tick(pulse) * TICK_MS;
    const struct seat *seat = life->server.service.seat;
    if (life->config->launcher && silent_ms > int64_max(seat->stall_timeout_ms, LASTING_HANG_MS))
        log_fatal("stall: the %s thread has hung for %.1f s", thread, (double)silent_ms / 1e3);
    if (!life->config->launcher && silent_ms > int64_max(seat->stall_timeout_ms, MIN_HANG_MS))
        log_fatal("stall: the %s thread of rank %d has hung for %.1f s; ending the job", thread,
                  seat->rank, (double)silent_ms / 1e3);
}

/* Rounds wait for the root's disk, so a drain could wait for ever. */
static void check_drain(struct life *life)
{
    struct store_status store;
    store_status(life->server.service.store, &store);
    life->failing_drain_ms = store.failing ? life->failing_drain_ms + TICK_MS : 0;
    if (life->failing_drain_ms > FAILING_DRAIN_MS)
        log_fatal("cannot drain: %s", store.error.text);
}

/* Returns freed memory to the system after 3 s without a sample, and every 30 s under load. A burst
 * of series needs several times the memory that they then keep, and the allocator would hold on to
 * it. Under load much of it is needed again at once, so it goes back seldom. */
static void return_memory(struct life *life)
{
    uint64_t samples, refused;
    on_count(life, &samples, &refused);
    life->rest_ms = samples == life->samples ? life->rest_ms + TICK_MS : 0;
    life->samples = samples;
    if (life->rest_ms == REST_MS ||
        (life->rest_ms < REST_MS && life->stage_ms % BUSY_RETURN_MS == 0))
        malloc_trim(0);
}

static void on_tick(uv_timer_t *tick)
{
    struct life *life = tick->data;
    struct service *service = &life->server.service;
    life->stage_ms += TICK_MS;
    bool is_lasting = life->config->launcher != NULL;
    int64_t late_ms = life->stage_ms - life->config->stall_timeout_ms;
    if (life->stage == STAGE_JOINING && late_ms > JOIN_GRACE_MS && !is_lasting)
        log_fatal("stall: the other ranks have not all started; ending the job");
    if (life->stage == STAGE_LEAVING && late_ms > LEAVE_GRACE_MS) {
        log_warning("the other ranks have not all ended; leaving without them");
        _Exit(life->status);
    }
    if (life->stage == STAGE_JOINING || life->stage >= STAGE_LEAVING)
        return;
    check_pulse(life, &life->cluster_pulse, "cluster");
    for (unsigned i = 0; i < life->config->threads; i++)
        check_pulse(life, &service->workers[i]->pulse, "worker");
    /* A lasting node goes on answering while its disk hangs, and its drain does not wait for it. */
    if (!is_lasting)
        check_pulse(life, &life->store_pulse, "store");
    if (!is_lasting && (life->asked_to_drain || life->stage == STAGE_DRAINING))
        check_drain(life);
    refusals_tick(&service->refusals);
    reloader_tick(life->reloader);
    return_memory(life);
}

static void open_loop(struct life *life)
{
    int code = uv_loop_init(&life->loop);
    if (code < 0 || (code = uv_async_init(&life->loop, &life->bell, on_bell)) < 0)
        log_fatal("start the main loop: %s", uv_strerror(code));
    uv_timer_init(&life->loop, &life->tick);
    life->bell.data = life->tick.data = life;
    uv_timer_start(&life->tick, on_tick, TICK_MS, TICK_MS);
    for (size_t i = 0; i < LENGTH(drain_signals); i++) {
        uv_signal_init(&life->loop, &life->signals[i]);
        life->signals[i].data = life;
        uv_signal_start(&life->signals[i], on_signal, drain_signals[i]);
    }
}

/* Once its handler is gone, a late signal would turn a clean end into a failure. */
static void block_signals(void)
{
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < LENGTH(drain_signals); i++)
        sigaddset(&blocked, drain_signals[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
}

int life_run(const struct config *config)
{
    struct life *life = must_zalloc(sizeof *life);
    life->config = config;
    /* Even a stopped node must not outlive what started it, and keep its store and ports. */
    if (config->launcher)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    life->reloader = reloader_new(config);
    open_loop(life);
    life->cluster =
        cluster_new(config, &(struct cluster_hooks){life, on_prepare, on_open, on_work, on_count,
                                                    on_joined, on_leaving, on_left, on_committed,
                                                    &life->cluster_pulse, &life->store_pulse});
    cluster_start(life->cluster);
    uv_run(&life->loop, UV_RUN_DEFAULT);

    block_signals();
    reloader_stop(life->reloader);
    server_stop(&life->server);
    bool is_stuck = !cluster_stop(life->cluster);
    loop_close(&life->loop);
    server_free(&life->server);
    int status = life->status;
    if (status != EXIT_FAILURE)
        log_info("drained");
    if (is_stuck)
        _Exit(status);
    bool is_reading = !reloader_free(life->reloader);
    log_set_node(NULL);
    cluster_free(life->cluster);
    if (is_reading)
        _Exit(status);
    free(life);
    return status;
}

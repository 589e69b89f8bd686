/* A lasting node's process. It shows the audit all that the node does. */
#include "tests/sim/service/audit.h"

#define MAX_QUEUED_CHORES 8
#define MAX_QUEUED_EPOCHS 9

static struct process *process_of(struct rank *rank)
{
    return (struct process *)rank;
}

static void leave_job(struct process *process, bool is_orderly)
{
    if (process->seat)
        relay_lose_node(process->seat, is_orderly);
    process->seat = NULL;
}

/* However long a disk hangs, and through however many jobs, little work waits for it: a few chores,
 * and epochs up to the size of a checkpoint. */
static void check_queue(const struct rank *rank)
{
    size_t chores = 0, epochs = 0, bytes = 0, last_bytes = 0;
    for (size_t i = 0; i < rank->store.work.count; i++) {
        const struct work *work = &rank->store.work.at[i];
        if (work->kind != WORK_LOG) {
            chores++;
            continue;
        }
        epochs++;
        bytes += last_bytes;
        last_bytes = 0;
        for (size_t k = 0; k < work->pieces.count; k++)
            last_bytes += work->pieces.at[k]->size;
    }
    check(chores <= MAX_QUEUED_CHORES &&
              (epochs <= MAX_QUEUED_EPOCHS ||
               bytes <=
                   size_max(rank->world->setup.log_bytes, rank->store.disks[0]->most_state_bytes)),
          "%zu chores and %zu epochs wait for the disk of %s", chores, epochs, rank->host->name);
}

static void on_exit_due(struct world *world, const struct event *event)
{
    (void)world;
    struct process *process = event->subject;
    if (process->site->process == process)
        process_kill(process->site);
}

static void finish(struct process *process, const struct work *work)
{
    struct service *service = process->site->service;
    check(!work->is_refusal, "%s ends for a refusal", process->rank.host->name);
    check(process->commands.count == 0, "%s ends with a command open", process->rank.host->name);
    service->seen[work->is_drain ? SEEN_DRAINED : SEEN_STOPPED]++;
    process->was_drained = work->is_drain;
    process->rank.state = RANK_ENDED;
    world_after(service->world, 0, (struct event){on_exit_due, .subject = process});
}

static void send(struct process *process, const struct work *work)
{
    check(process->seat, "%s sends with no job", process->rank.host->name);
    if (work->piece->kind == PIECE_EPOCH) {
        piece_release(process->epoch_sent);
        process->epoch_sent = piece_hold(work->piece);
    }
    relay_send(process->seat, work->rank, work->piece);
}

static void on_work(struct rank *rank, const struct work *work)
{
    struct process *process = process_of(rank);
    check(work->kind != WORK_ABORT, "%s aborts: %s", rank->host->name, work->text);
    if (work_is_for_store(work))
        check_queue(rank);
    switch (work->kind) {
    case WORK_SEND:
        send(process, work);
        break;
    case WORK_PUBLISH:
        audit_published(process);
        break;
    case WORK_RESULT:
        promises_result(process, work);
        break;
    case WORK_NOTE:
        plans_noted(process, work);
        break;
    case WORK_BAR:
        audit_barred(process);
        break;
    case WORK_LEAVE:
        audit_left(process, work->text);
        leave_job(process, node_view(rank->node).end->is_orderly);
        break;
    case WORK_FINISH:
        finish(process, work);
        break;
    default:
        break;
    }
}

static void on_advanced(struct rank *rank)
{
    audit_advanced(process_of(rank));
}

static void on_stored(struct rank *rank, const struct work *work, struct disk *disk)
{
    if (work->kind == WORK_SETTLE)
        audit_disk(process_of(rank)->site->service, disk);
}

static void on_read(struct rank *rank, int64_t time_us)
{
    (void)time_us;
    struct process *process = process_of(rank);
    SEEN(process->site->service, READ_ALONE) += !process->seat;
}

static void on_answer(struct rank *rank, uint64_t acknowledgements)
{
    promises_check_fresh(process_of(rank), acknowledgements);
}

static struct disk *open_store(struct site *site)
{
    struct host *host = site->host;
    if (!site->is_diskless && host->disks[0])
        return host->disks[0];
    struct disk *disk = disk_new(random_next(&site->service->world->random) | 1, host->name,
                                 host->name, !site->is_diskless);
    host->disks[0] = disk->durable ? disk : NULL;
    return disk;
}

void process_start(struct site *site)
{
    static const struct driver driver = {on_advanced, on_work, on_stored, on_read, on_answer};
    struct service *service = site->service;
    struct world *world = service->world;
    if (site->process)
        return;
    struct process *process = site->process = must_alloc(sizeof *process);
    *process =
        (struct process){{world, (int)(site - service->sites), site->host, .driver = &driver},
                         site,
                         site->history,
                         .expire_ms = site->expire_ms};
    vec_push(&service->processes, process);
    struct model_store *store = &process->rank.store;
    store->disks[store->disk_count++] = open_store(site);
    for (int place = 1; !site->is_diskless && place < HOST_MAX_RANKS; place++)
        if (site->host->disks[place])
            store->disks[store->disk_count++] = site->host->disks[place];
    for (size_t i = 0; i < store->disk_count; i++)
        process->trimmed[i] = store->disks[i]->trimmed;
    trace(world, "%s starts", site->host->name);

    const char *hosts[MAX_SITES + 1];
    hosts[service_hostfile(service, hosts)] = NULL;
    Piece__Settings settings = PIECE__SETTINGS__INIT;
    settings.stall_timeout_ms = world->setup.stall_timeout_us / MS;
    settings.interval_ms = world->setup.interval_us / MS;
    settings.max_series = MAX_SERIES;
    settings.expire_ms = site->expire_ms;
    settings.archive_ms = world->setup.archive_ms;
    rank_start(&process->rank, (struct node_setup){.settings = &settings,
                                                   .history = site->history,
                                                   .is_lasting = true,
                                                   .expected_hosts = hosts});
    node_set_can_launch(process->rank.node, site->can_launch);
}

void process_kill(struct site *site)
{
    struct process *process = site->process;
    if (!process)
        return;
    struct rank *rank = &process->rank;
    SEEN(site->service, KILLED) += rank->state != RANK_ENDED;
    leave_job(process, rank->state == RANK_ENDED);
    rank_kill(rank);
    if (site->is_diskless) {
        site->service->has_lost_stores = true;
        promises_store_lost(site->service, rank->store.disks[0]->id, 0);
    }
    rank_free(rank);
    piece_release(process->epoch_sent);
    vec_free(&process->commands);
    site->process = NULL;
}

void process_stop(struct process *process)
{
    trace(process->rank.world, "%s is told to stop", process->rank.host->name);
    node_stop(process->rank.node);
    rank_wake(&process->rank);
}

void process_drain(struct process *process)
{
    trace(process->rank.world, "%s is told to drain", process->rank.host->name);
    node_drain(process->rank.node);
    rank_wake(&process->rank);
}

void process_set_can_launch(struct site *site, bool can_launch)
{
    site->can_launch = can_launch;
    if (!site_is_running(site))
        return;
    node_set_can_launch(site->process->rank.node, can_launch);
    rank_wake(&site->process->rank);
}

static void open_command(struct process *process, bool is_delete)
{
    const struct seat *seat = process->seat;
    vec_push(&process->commands,
             (struct open_command){seat ? seat->launch : NULL, seat ? seat->rank : 0, is_delete});
}

void process_delete(struct process *process, uint32_t series)
{
    rank_ask_delete(&process->rank, series);
    open_command(process, true);
    if (process->seat)
        story_asked(process->seat->launch->story, process->seat->rank, process->rank.commands,
                    series);
}

void process_forget(struct process *process, const char *name)
{
    trace(process->rank.world, "%s asks to forget %s", process->rank.host->name, name);
    rank_ask_forget(&process->rank, name);
    open_command(process, false);
}

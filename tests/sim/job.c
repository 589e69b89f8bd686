/* Launches ranks on hosts, gives them their stores, and ends them. */
#include <ctype.h>
#include <stdio.h>

#include "tests/sim/chronicle.h"
#include "tests/sim/ledger.h"

static void begin_job(struct world *world, int size, enum start_flags flags)
{
    job_kill(world);
    world->job = (struct job){.number = world->job.number + 1, .size = size, .flags = flags};
    world->job.story = story_new(world, world->job.number);
    world->job.wall_offset_ms = world->wall_offset_ms;
    world->job.ranks = must_zalloc((size_t)size * sizeof(struct rank));
    for (size_t i = 0; i < world->hosts.count; i++)
        world->hosts.at[i]->rank_count = 0;
    REACH(world, START);
}

static void place_rank(struct world *world, int number, struct host *host, bool durable)
{
    struct rank *rank = rank_of(world, number);
    *rank = (struct rank){world, number, host, .place = host->rank_count++};
    assert_in_range(rank->place, 0, HOST_MAX_RANKS - 1);
    struct disk *disk = durable ? host->disks[rank->place] : NULL;
    if (!disk) {
        char node[2 * NAME_SIZE];
        snprintf(node, sizeof node, rank->place ? "%s-%d" : "%s", host->name, rank->place);
        disk = disk_new(random_next(&world->random) | 1, host->name, node, durable);
    }
    if (durable)
        host->disks[rank->place] = disk;
    rank->store.disks[rank->store.disk_count++] = disk;
    world->job.durable |= durable;
    REACHED(world, DISKLESS) += !durable;
}

static void adopt_stores(struct rank *rank)
{
    if (rank->place > 0 || !rank->store.disks[0]->durable)
        return;
    for (int place = rank->host->rank_count; place < HOST_MAX_RANKS; place++)
        if (rank->host->disks[place])
            rank->store.disks[rank->store.disk_count++] = rank->host->disks[place];
}

static void start_ranks(struct world *world)
{
    for (int i = 0; i < world->job.size; i++) {
        adopt_stores(rank_of(world, i));
        plain_start(rank_of(world, i));
    }
}

void job_launch(struct world *world, const char *layout, enum start_flags flags)
{
    begin_job(world, (int)strlen(layout), flags);
    trace(world, "job %u starts on %s%s%s", world->job.number, layout, flags ? " --take-over" : "",
          flags == ACCEPT_LOSS ? " --accept-loss" : "");
    for (int i = 0; layout[i]; i++)
        place_rank(world, i, HOST(world, tolower(layout[i])), islower(layout[i]));
    start_ranks(world);
}

void job_launch_many(struct world *world, int size, bool durable)
{
    begin_job(world, size, 0);
    trace(world, "job %u starts with %d ranks", world->job.number, size);
    for (int i = 0; i < size; i++)
        place_rank(world, i, world_host(world, (size_t)i / HOST_MAX_RANKS), durable);
    start_ranks(world);
}

bool job_await(struct world *world)
{
    const struct job *job = &world->job;
    run_until(world, job->serving == job->size || job->finished == job->size);
    return !job->refused;
}

bool job_start(struct world *world, const char *layout, enum start_flags flags)
{
    job_launch(world, layout, flags);
    return job_await(world);
}

static void count_rank_crash(struct world *world, const struct rank *rank)
{
    const struct model_store *store = &rank->store;
    REACHED(world, CRASH_BEFORE_COMMIT) += store->seals.count > store->written;
    REACHED(world, CRASH_BEFORE_ACK) += store->written > 0;
    REACHED(world, CRASH_COMPACTING) += store->compacting != NULL;
    REACHED(world, CRASH_BEFORE_TRIM) += store->trims[0] > store->disks[0]->trimmed;
    REACHED(world, CRASH_BEFORE_BROADCAST) += rank->number == 0 && rank->snapshot &&
                                              store->disks[0]->stored_epoch > rank->snapshot->epoch;
}

static void count_crash(struct world *world)
{
    const struct job *job = &world->job;
    if (job->refused || job->finished == job->size)
        return;
    world->reached[job->serving        ? REACHED_CRASH_SERVING
                   : job->settled      ? REACHED_CRASH_SETTLING
                   : job->checkpointed ? REACHED_CRASH_CHECKPOINTING
                   : job->recorded     ? REACHED_CRASH_RECORDING
                                       : REACHED_CRASH_PLANNING]++;
    for (int i = 0; i < job->size; i++)
        count_rank_crash(world, &job->ranks[i]);
}

void job_kill(struct world *world)
{
    struct job *job = &world->job;
    if (!job->ranks)
        return;
    trace(world, "job %u ends", job->number);
    count_crash(world);
    ledger_job_ended(world);
    for (int i = 0; i < job->size; i++)
        rank_free(&job->ranks[i]);
    world_clear(world);
    story_free(job->story);
    free(job->ranks);
    job->ranks = NULL;
    job->size = 0;
}

void job_drain(struct world *world, int rank)
{
    trace(world, "rank %d is told to drain", rank);
    node_drain(rank_of(world, rank)->node);
    rank_wake(rank_of(world, rank));
}

void host_wipe(struct world *world, struct host *host, int place)
{
    struct disk *disk = host->disks[place];
    job_kill(world);
    trace(world, "%s is wiped", disk->node);
    REACH(world, WIPED);
    ledger_destroyed(world, disk->id, 0, false);
    disk_free(disk);
    host->disks[place] = NULL;
}

void host_restore(struct world *world, struct host *host, int place, const struct disk *copy)
{
    job_kill(world);
    trace(world, "%s is restored from a copy", copy->node);
    REACH(world, RESTORED);
    if (host->disks[place] && host->disks[place]->id != copy->id)
        host_wipe(world, host, place);
    ledger_destroyed(world, copy->id, copy->last, true);
    disk_free(host->disks[place]);
    host->disks[place] = disk_copy(copy);
    host->disks[place]->restored = true;
}

#include "tests/sim/service/timeline.h"

struct world *timeline_world(uint64_t seed)
{
    struct world *world = world_new(seed);
    world->setup.interval_us = SECOND;
    world->setup.batch_samples = 8;
    world->setup.history = (struct tiers){2, {4, 4}, {1000, 8000}};
    return world;
}

struct service *settled_service(struct world *world, const char *hosts)
{
    struct service *service = service_new(world, hosts);
    launcher_recover(service);
    FOR_SITES (site, service)
        push(&site->process->rank);
    assert_int_equal(launcher_check_all(service), 0);
    return service;
}

struct launch *serve_with(struct service *service, const char *hosts, struct launch_options options)
{
    struct launch *launch = launcher_run(service, hosts, options);
    check(launch_is_serving(launch), "no job serves on %s: %s", hosts, launch->refusal);
    return launch;
}

struct launch *serve(struct service *service, const char *hosts)
{
    return serve_with(service, hosts, USUALLY);
}

void assert_refused(struct service *service, const char *hosts, enum start_flags flags,
                    const char *reason)
{
    const struct launch *launch =
        launcher_run(service, hosts, (struct launch_options){.flags = flags});
    assert_contains(launch->refusal, reason);
}

void push_on(struct service *service, const char *hosts)
{
    for (; *hosts; hosts++)
        push(rank_at(service, *hosts));
}

void push_and_wait(struct service *service, const char *hosts)
{
    push_on(service, hosts);
    for (; *hosts; hosts++)
        run_until(service->world, client_backlog(rank_at(service, *hosts)) == 0);
}

/* A trim reaches the disk with its next write, so each node takes a second batch. */
void push_and_trim(struct service *service, const char *hosts)
{
    push_and_wait(service, hosts);
    for (const char *host = hosts; *host; host++) {
        const struct process *process = site_of(service, *host)->process;
        run_until(service->world, process->trimmed[0] == process->rank.store.disks[0]->last);
    }
    push_and_wait(service, hosts);
}

void kill_on(struct service *service, const char *hosts)
{
    for (; *hosts; hosts++)
        process_kill(site_of(service, *hosts));
}

size_t counted_by(const struct launch *launch)
{
    size_t count = 0;
    for (size_t entry = 0; entry < ledger_batch_count(launch->service->world); entry++)
        count += story_has(launch->story, entry);
    return count;
}

const char *voters_at(struct service *service, char host)
{
    static char names[MAX_SITES + 1];
    const Piece__Settlement *settlement = view_at(service, host).settlement;
    size_t count = 0;
    FOR_SITES (site, service)
        for (size_t i = 0; i < settlement->n_voters; i++)
            if (strcmp(settlement->voters[i]->name, site->host->name) == 0)
                names[count++] = site->host->name[0];
    names[count] = '\0';
    return names;
}

void end_exact(struct service *service)
{
    const struct launch *launch = launcher_recover(service);
    assert_int_equal(launcher_check_all(service), 0);
    assert_int_equal(counted_by(launch), ledger_batch_count(service->world));
    service_free(service);
}

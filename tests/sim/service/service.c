#include "tests/sim/service/service.h"

#include <ctype.h>

#include "tests/sim/service/audit.h"

struct service *service_new(struct world *world, const char *hosts)
{
    struct service *service = must_zalloc(sizeof *service);
    service->world = world;
    service->size = (int)strlen(hosts);
    service->promises = promises_new();
    for (int i = 0; i < service->size; i++)
        service->sites[i] = (struct site){service,
                                          world_host(world, (size_t)i),
                                          .is_diskless = isupper(hosts[i]),
                                          .can_launch = true,
                                          .is_listed = true,
                                          .history = world->setup.history,
                                          .expire_ms = world->setup.expire_ms};
    if (world->job.ranks)
        audit_upgrade(service);
    job_kill(world);
    world->job.number++;
    return service;
}

void service_free(struct service *service)
{
    FOR_SITES (site, service)
        process_kill(site);
    world_clear(service->world);
    for (size_t i = 0; i < service->processes.count; i++)
        free(service->processes.at[i]);
    for (size_t i = 0; i < service->launches.count; i++)
        launch_free(service->launches.at[i]);
    vec_free(&service->processes);
    vec_free(&service->launches);
    promises_free(service->promises);
    world_free(service->world);
    free(service);
}

size_t service_hostfile(const struct service *service, const char **names)
{
    size_t count = 0;
    for (int i = 0; i < service->size; i++)
        if (service->sites[i].is_listed)
            names[count++] = service->sites[i].host->name;
    return count;
}

void service_partition(struct service *service, const char *hosts)
{
    trace(service->world, "%s are cut off", hosts);
    int side = 0;
    FOR_SITES (site, service)
        side = site->side >= side ? site->side + 1 : side;
    for (; *hosts; hosts++)
        site_of(service, *hosts)->side = side;
}

void service_heal(struct service *service)
{
    trace(service->world, "all hosts reach each other");
    FOR_SITES (site, service) {
        site->side = 0;
        if (site->process && site->process->seat)
            relay_retry(site->process->seat);
    }
}

void site_wipe(struct site *site)
{
    process_kill(site);
    for (int place = 0; place < HOST_MAX_RANKS; place++) {
        if (!site->host->disks[place])
            continue;
        site->service->has_lost_stores = true;
        promises_store_lost(site->service, site->host->disks[place]->id, 0);
        host_wipe(site->service->world, site->host, place);
    }
}

void site_restore(struct site *site, const struct disk *copy)
{
    struct service *service = site->service;
    process_kill(site);
    if (site->host->disks[0] && site->host->disks[0]->id != copy->id)
        site_wipe(site);
    service->has_lost_stores = true;
    service->is_forked |= plans_had_voter(service, copy->id);
    promises_store_lost(service, copy->id, copy->last);
    host_restore(service->world, site->host, 0, copy);
}

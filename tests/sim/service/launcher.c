/* Launchers that launch only what can join, and an operator who does what the nodes advise. */
#include "tests/sim/service/audit.h"

#define MAX_TRIES 20

static bool are_free(struct service *service, const char *hosts)
{
    for (; *hosts; hosts++) {
        struct site *site = site_of(service, *hosts);
        process_start(site);
        if (!site_is_running(site) || !node_can_join(site->process->rank.node))
            return false;
    }
    return true;
}

static void end_jobs(struct service *service, const char *hosts)
{
    for (size_t i = 0; i < service->launches.count; i++) {
        struct launch *launch = service->launches.at[i];
        for (int rank = 0; rank < launch->size; rank++)
            if (strchr(hosts, launch->seats[rank].site->host->name[0]))
                relay_end(&launch->seats[rank], 0);
    }
    run_for(service->world, 0);
}

struct launch *launcher_launch(struct service *service, const char *hosts,
                               struct launch_options options)
{
    end_jobs(service, hosts);
    run_until(service->world, are_free(service, hosts));
    return launch_new(service, hosts, options);
}

struct launch *launcher_run(struct service *service, const char *hosts,
                            struct launch_options options)
{
    struct launch *launch = launcher_launch(service, hosts, options);
    run_until(service->world, launch_is_serving(launch) || launch->left == launch->size);
    return launch;
}

/* ---- Recovering ---- */

static void end_trouble(struct service *service)
{
    service_heal(service);
    FOR_SITES (site, service) {
        site->host->disk_failing = site->host->disk_hung = false;
        site->host->disk_lag_us = 0;
        site->is_listed = true;
        if (site->process && site->process->rank.state == RANK_STOPPED)
            rank_continue(&site->process->rank);
        process_set_can_launch(site, true);
    }
}

/* The head has a disk if any host has. */
static void list_hosts(struct service *service, char *hosts)
{
    for (int is_diskless = 0; is_diskless <= 1; is_diskless++)
        FOR_SITES (site, service)
            if (site->is_diskless == is_diskless)
                *hosts++ = site->host->name[0];
    *hosts = '\0';
}

static void move_foreign_stores_aside(const struct launch *launch)
{
    uint64_t cluster = 0;
    for (const struct seat *seat = launch->seats; seat < launch->seats + launch->size; seat++) {
        cluster = cluster || !seat->settlement ? cluster : seat->settlement->cluster;
        if (seat->settlement && seat->settlement->cluster != cluster)
            site_wipe(seat->site);
    }
}

/* Does what the refusal advises, and returns the flags for the next try. */
static enum start_flags follow_advice(const struct launch *launch)
{
    const struct service *service = launch->service;
    const char *refusal = launch->refusal;
    check(service->has_lost_stores || service->has_taken_over ||
              service->sites[0].is_diskless != launch->seats[0].site->is_diskless,
          "with every store there: %s", refusal);
    if (strstr(refusal, "another cluster's")) {
        move_foreign_stores_aside(launch);
        return 0;
    }
    if (strstr(refusal, "an old copy")) {
        struct site *site = site_of(launch->service, refusal[0]);
        check(ledger_was_restored(service->world, site->host->disks[0]->id), "with no copy: %s",
              refusal);
        site_wipe(site);
        return launch->options.flags;
    }
    enum start_flags flags = strstr(refusal, "--accept-loss") ? ACCEPT_LOSS : TAKE_OVER;
    assert_contains(refusal, "--take-over");
    check(launch->options.flags < flags, "its own advice does not help: %s", refusal);
    return flags;
}

static bool move_barred_stores_aside(struct service *service)
{
    bool has_moved = false;
    FOR_SITES (site, service) {
        if (site->process && site->process->rank.store.is_barred) {
            site_wipe(site);
            has_moved = true;
        }
    }
    return has_moved;
}

static bool is_anyone_late(const struct process *root)
{
    Piece__Roster *roster = piece_unpack(root->rank.snapshot->roster);
    bool is_late = false;
    for (size_t i = 0; i < roster->n_members; i++)
        is_late |= roster->members[i]->present && member_is_late(roster->members[i]);
    message_free(roster);
    return is_late;
}

struct launch *launcher_recover(struct service *service)
{
    char hosts[MAX_SITES + 1];
    list_hosts(service, hosts);
    end_trouble(service);
    enum start_flags flags = 0;
    bool is_unaided = true;
    for (int tries = 0;; tries++) {
        struct launch *launch =
            launcher_run(service, hosts, (struct launch_options){.flags = flags});
        check(tries < MAX_TRIES, "no job serves: %s", launch->refusal);
        if (strstr(launch->refusal, "a store that works")) {
            is_unaided &= !move_barred_stores_aside(service);
            run_for(service->world, 4 * service->world->setup.patience_us);
        } else if (launch->refusal[0]) {
            flags = follow_advice(launch);
            is_unaided = false;
        } else if (move_barred_stores_aside(service)) {
            is_unaided = false;
        } else if (launch_is_serving(launch)) {
            const struct process *root = launch->seats[0].process;
            flags = 0;
            run_until(service->world, launch->left > 0 || !is_anyone_late(root));
            if (launch->left == 0 && !node_view(root->rank.node).wants_new_job) {
                SEEN(service, CONVERGED_UNAIDED) += is_unaided;
                return launch;
            }
        }
    }
}

/* ---- Converging ---- */

static bool are_journals_empty(struct service *service)
{
    FOR_SITES (site, service) {
        const struct model_store *store = &site->process->rank.store;
        for (size_t i = 0; i < store->disk_count; i++)
            if (site->process->trimmed[i] < store->disks[i]->last)
                return false;
    }
    return true;
}

size_t launcher_check_all(struct service *service)
{
    struct world *world = service->world;
    struct launch *launch = service->sites[0].process->seat->launch;
    run_until(world, clients_are_done(world));
    struct rank *asked = &launch->seats[pick(world, (size_t)launch->size)].process->rank;
    rank_ask_fresh(asked);
    run_until(world, asked->questions.count == 0);
    size_t lost = promises_check_end(launch);
    run_until(world, are_journals_empty(service));
    FOR_SITES (site, service) {
        const struct rank *rank = &site->process->rank;
        run_until(world, rank->questions.count == 0 && site->process->commands.count == 0);
        if (!site->is_diskless)
            audit_disk(service, site->host->disks[0]);
    }
    check(launch_is_serving(launch), "job %u has ended with no cause", launch->number);
    return lost;
}

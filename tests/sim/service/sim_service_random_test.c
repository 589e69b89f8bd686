/* Lasting nodes under random trouble and launchers that keep no order. The audit does the checking
 * as they run. */
#include "tests/sim/scenario.h"
#include "tests/sim/service/service.h"

#define USUAL_SEEDS 1500
#define MAX_HOSTS 6
#define MAX_BACKLOG 4

/* Each seed allows only some kinds of trouble. With all at once, so much may be lost that a wrong
 * loss would hide among the rest. */
struct schedule {
    struct service *service;
    struct world *world;
    bool kills, power_cuts, hangs, stops, partitions, bad_disks, wipes, restores, take_overs;
    bool changes_voters, changes_settings, deletes, broken_connections;
    size_t calm;    /* one tick in this many brings trouble */
    size_t batches; /* the most that are pushed */
    struct disk *copies[MAX_HOSTS];
    bool is_over;
};

static int64_t any_expiry_ms(struct world *world)
{
    return one_in(world, 3) ? 20 + pick(world, 600) : 0;
}

static void choose_world(struct world *world)
{
    struct world_setup *setup = &world->setup;
    setup->interval_us = one_in(world, 2) ? 20 * MS : 50 * MS;
    setup->network_us = one_in(world, 2) ? MS : 15 * MS;
    setup->disk_us = one_in(world, 2) ? MS : 20 * MS;
    setup->patience_us = 60 * MS;
    setup->stall_timeout_us = 400 * MS;
    setup->merge_after_us = 0;
    setup->batch_samples = 8;
    setup->wall_skew_us = any_skew_us(world);
    setup->longest_age_us = one_in(world, 3) ? 2 * SECOND : 0;
    setup->omits_flushes = one_in(world, 2);
    setup->history = any_history(world);
    setup->history_bytes = one_in(world, 2) ? pick(world, 2000) : SIZE_MAX;
    setup->expire_ms = any_expiry_ms(world);
}

/* Some hosts have had a plain job, with a second rank on some. */
static void run_plain_job(struct world *world, const char *hosts)
{
    char layout[2 * MAX_HOSTS + 1] = "";
    for (size_t i = 0, size = 0; hosts[i]; i++)
        for (int ranks = i > 0 && one_in(world, 5) ? 0 : 1 + one_in(world, 5); ranks > 0; ranks--)
            layout[size++] = hosts[i];
    assert_true(job_start(world, layout, 0));
    for (int i = 0; i < 12; i++) {
        push(rank_of(world, (int)pick(world, (size_t)world->job.size)));
        run_for(world, pick(world, 30 * MS));
    }
    run_until(world, clients_are_done(world));
}

static struct schedule schedule_new(uint64_t seed)
{
    static const size_t sizes[] = {1, 2, 3, 3, 3, 4, 4, 5, 5, MAX_HOSTS};
    struct world *world = world_new(seed);
    choose_world(world);
    char hosts[MAX_HOSTS + 1] = "";
    bool has_no_disks = one_in(world, 8), is_mixed = one_in(world, 5);
    for (size_t i = 0, size = sizes[pick(world, LENGTH(sizes))]; i < size; i++)
        hosts[i] =
            (char)((has_no_disks || (is_mixed && i > 0 && one_in(world, 3)) ? 'A' : 'a') + i);
    if (!has_no_disks && one_in(world, 6))
        run_plain_job(world, hosts);

    struct schedule schedule = {service_new(world, hosts), .world = world};
    schedule.kills = !one_in(world, 4);
    schedule.power_cuts = one_in(world, 3);
    schedule.hangs = one_in(world, 2);
    schedule.stops = one_in(world, 3);
    schedule.partitions = one_in(world, 2);
    schedule.bad_disks = one_in(world, 2);
    schedule.wipes = one_in(world, 4);
    schedule.restores = one_in(world, 6);
    schedule.take_overs = one_in(world, 4);
    schedule.changes_voters = one_in(world, 2);
    schedule.changes_settings = one_in(world, 3);
    schedule.deletes = one_in(world, 2);
    schedule.broken_connections = one_in(world, 3);
    schedule.calm = one_in(world, 2) ? 4 : 12;
    schedule.batches = 40 + pick(world, 80);
    FOR_SITES (site, schedule.service)
        site->can_launch = !schedule.changes_voters || one_in(world, 2);
    return schedule;
}

static struct site *any_site(const struct schedule *schedule)
{
    return &schedule->service->sites[pick(schedule->world, (size_t)schedule->service->size)];
}

/* ---- Launchers ---- */

static bool is_free(const struct site *site)
{
    return site_is_running(site) && node_can_join(site->process->rank.node);
}

/* Most of the job's hosts lose power, and their nodes start again at once. */
static void on_power_cut(struct world *world, const struct event *event)
{
    const struct schedule *schedule = event->subject;
    const struct launch *launch = schedule->service->launches.at[event->number];
    if (launch->left > 0 || schedule->is_over)
        return;
    for (int rank = 0; rank < launch->size; rank++) {
        if (one_in(world, 3))
            continue;
        process_kill(launch->seats[rank].site);
        process_start(launch->seats[rank].site);
    }
}

/* Mostly the head takes every free host that it can reach. Sometimes it takes any of them, and now
 * and then a host that cannot join. */
static void try_launch(struct schedule *schedule, struct site *head)
{
    struct world *world = schedule->world;
    char hosts[MAX_HOSTS + 1] = {head->host->name[0]};
    size_t size = 1;
    bool is_choosy = one_in(world, 3);
    FOR_SITES (site, schedule->service)
        if (site != head && ((is_free(site) && site->side == head->side) || one_in(world, 40)) &&
            !(is_choosy && one_in(world, 2)))
            hosts[size++] = site->host->name[0];
    struct launch_options options = {.is_careless = one_in(world, 8)};
    if (schedule->take_overs && one_in(world, 12))
        options.flags = one_in(world, 2) ? TAKE_OVER : ACCEPT_LOSS;
    if (schedule->changes_voters && one_in(world, 3))
        options.replace_voter = any_site(schedule)->host->name[0];
    launch_new(schedule->service, hosts, options);
    /* A start is short, and trouble at random times would seldom fall within it. */
    if (schedule->power_cuts && one_in(world, 2))
        world_after(world,
                    pick(world, (size_t)(2 * (world->setup.network_us + world->setup.disk_us))),
                    (struct event){on_power_cut, .subject = schedule,
                                   .number = schedule->service->launches.count - 1});
}

/* The job ends for one node, for all at once, or for each in its own time. */
static void end_job(struct schedule *schedule, struct seat *seat)
{
    struct world *world = schedule->world;
    int64_t within_us = one_in(world, 2) ? 0 : 100 * MS;
    bool is_alone = one_in(world, 2);
    for (int i = 0; i < seat->launch->size; i++)
        if (!is_alone || i == seat->rank)
            relay_end(&seat->launch->seats[i], within_us);
}

/* ---- Trouble ---- */

static void partition(struct schedule *schedule)
{
    char hosts[MAX_HOSTS + 1] = "";
    size_t size = 0;
    FOR_SITES (site, schedule->service)
        if (one_in(schedule->world, 3))
            hosts[size++] = site->host->name[0];
    service_partition(schedule->service, hosts);
}

static void spoil_disk(struct world *world, struct host *host)
{
    unsigned kind = pick(world, 3);
    trace(world, "the disk of %s %s", host->name,
          (const char *[]){"fails", "hangs", "is slow"}[kind]);
    host->disk_failing = kind == 0;
    host->disk_hung = kind == 1;
    host->disk_lag_us = kind == 2 ? pick(world, 300 * MS) : 0;
}

static void copy_or_restore(struct schedule *schedule, struct site *site)
{
    struct disk **copy = &schedule->copies[site - schedule->service->sites];
    if (*copy && one_in(schedule->world, 2))
        site_restore(site, *copy);
    else if (!*copy && site->host->disks[0])
        *copy = disk_copy(site->host->disks[0]);
}

/* A host is taken off the hostfile and forgotten, or is listed again. The check for old copies
 * misses a node that was forgotten, as docs/failures.md says, so no schedule has both. */
static void change_hosts(struct schedule *schedule, struct site *site)
{
    if (one_in(schedule->world, 2))
        process_set_can_launch(site, !one_in(schedule->world, 4));
    else
        site->is_listed = !site->is_listed || site == schedule->service->sites;
}

static void change_settings(struct world *world, struct site *site)
{
    site->history = any_history(world);
    site->expire_ms = any_expiry_ms(world);
    world->wall_offset_ms += (int64_t)pick(world, 20000) - 10000;
    chronicle_allow_wide_buckets(world);
}

static void make_trouble(struct schedule *schedule, struct site *site)
{
    struct world *world = schedule->world;
    struct process *running = site_is_running(site) ? site->process : NULL;
    unsigned kind = pick(world, 16);
    if (kind < 3 && site->process && site->process->seat)
        end_job(schedule, site->process->seat);
    else if (kind >= 3 && kind < 5 && schedule->kills)
        process_kill(site);
    else if (kind == 5 && schedule->hangs && running)
        rank_stop(&running->rank);
    else if (kind == 6 && schedule->stops && running)
        (one_in(world, 3) ? process_drain : process_stop)(running);
    else if (kind == 7 && schedule->partitions)
        partition(schedule);
    else if (kind >= 8 && kind < 10 && schedule->bad_disks && !site->is_diskless)
        spoil_disk(world, site->host);
    else if (kind == 10 && schedule->wipes && one_in(world, 2))
        site_wipe(site);
    else if (kind == 11 && schedule->restores)
        copy_or_restore(schedule, site);
    else if (kind >= 12 && kind < 15 && schedule->changes_voters)
        change_hosts(schedule, site);
    else if (kind == 15 && schedule->changes_settings)
        change_settings(world, site);
}

static void mend(struct schedule *schedule, struct site *site)
{
    struct world *world = schedule->world;
    struct host *host = site->host;
    if (!site->process && one_in(world, 2))
        process_start(site);
    else if (site->process && site->process->rank.state == RANK_STOPPED && one_in(world, 4))
        rank_continue(&site->process->rank);
    if ((host->disk_failing || host->disk_hung || host->disk_lag_us) && one_in(world, 10)) {
        trace(world, "the disk of %s works", host->name);
        host->disk_failing = host->disk_hung = false;
        host->disk_lag_us = 0;
    }
    /* A node can be forgotten only once it is absent, so the operator keeps trying. */
    struct site *asked = any_site(schedule);
    if (!site->is_listed && site_is_running(asked))
        process_forget(asked->process, host->name);
    if (site->side != 0 && one_in(world, 20))
        service_heal(schedule->service);
}

/* ---- Clients ---- */

static void use(struct schedule *schedule, struct process *process)
{
    struct world *world = schedule->world;
    struct rank *rank = &process->rank;
    if (one_in(world, 8))
        rank_ask_fresh(rank);
    else if (schedule->deletes && one_in(world, 8))
        process_delete(process, one_in(world, 4) ? ALL_SHARED : pick(world, world->setup.series));
    else if (schedule->broken_connections && one_in(world, 6))
        client_break(rank);
    else if (client_backlog(rank) < MAX_BACKLOG && one_in(world, 2) &&
             ledger_batch_count(world) < schedule->batches)
        push(rank);
}

static void tick(struct world *world, const struct event *event)
{
    struct schedule *schedule = event->subject;
    if (schedule->is_over)
        return;
    world_after(world, pick(world, 20 * MS), *event);
    if (one_in(world, schedule->calm))
        make_trouble(schedule, any_site(schedule));
    struct site *site = any_site(schedule);
    mend(schedule, site);
    if (!site_is_running(site) || !site->process->rank.snapshot)
        return;
    use(schedule, site->process);
    /* A launcher takes the free nodes into a job that runs by ending it. */
    if (is_free(site) && one_in(world, 3))
        try_launch(schedule, site);
    else if (site->process->seat && site->process->seat->launch->size < schedule->service->size &&
             one_in(world, 30))
        end_job(schedule, site->process->seat);
}

static void run_schedule(struct schedule *schedule)
{
    struct world *world = schedule->world;
    struct service *service = schedule->service;
    FOR_SITES (site, service)
        process_start(site);
    world_after(world, 0, (struct event){tick, .subject = schedule});
    run_for(world, SECOND + pick(world, 3 * SECOND));
    schedule->is_over = true;

    launcher_recover(service);
    launcher_check_all(service);
    process_drain(any_site(schedule)->process);
    FOR_SITES (site, service) {
        const struct process *process = site->process;
        run_until(world, !site->process);
        check(!process || process->was_drained, "%s has not seen the drain", site->host->name);
    }
}

TEST(random_trouble_and_unruly_launchers_lose_nothing_and_count_nothing_twice)
{
    static const char *const names[] = {SERVICE_CASES(CASE_NAME) "MERGE_REPLAYED",
                                        "EXPIRED",
                                        "SERIES_BACK",
                                        "CAUGHT_UP",
                                        "COMPACTED",
                                        "ADOPTED_JOURNAL"};
    static const enum reached shared[] = {REACHED_MERGE_REPLAYED, REACHED_EXPIRED,
                                          REACHED_SERIES_BACK,    REACHED_CAUGHT_UP,
                                          REACHED_COMPACTED,      REACHED_ADOPTED_JOURNAL};
    uint64_t seen[LENGTH(names)] = {0};
    FOR_SEEDS (seed, USUAL_SEEDS) {
        struct schedule schedule = schedule_new(seed);
        run_schedule(&schedule);
        for (size_t i = 0; i < LENGTH(names); i++)
            seen[i] += i < SEEN_COUNT ? schedule.service->seen[i]
                                      : schedule.world->reached[shared[i - SEEN_COUNT]];
        for (size_t i = 0; i < MAX_HOSTS; i++)
            disk_free(schedule.copies[i]);
        service_free(schedule.service);
    }
    struct seeds seeds = seeds_range(USUAL_SEEDS);
    if (seeds.end - seeds.next >= USUAL_SEEDS)
        seeds_check_reached(names, seen, LENGTH(names));
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        SIM_TEST(random_trouble_and_unruly_launchers_lose_nothing_and_count_nothing_twice),
    };
    return SIM_RUN(tests, argv);
}

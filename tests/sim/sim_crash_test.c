/* Crashes at any step, among every kind of trouble. The ledger does the checking as they run. */
#include <ctype.h>

#include "tests/sim/chronicle.h"
#include "tests/sim/operator.h"
#include "tests/sim/scenario.h"

#define USUAL_SEEDS 3000
#define MAX_HOSTS 6
#define MAX_RANKS (2 * MAX_HOSTS)

/* Each seed allows only some kinds of trouble. With all at once, so much may be lost that a wrong
 * loss would hide among the rest. */
struct schedule {
    struct world *world;
    unsigned hosts;
    bool wipes, restores, forks, losses, diskless, failing_disks, broken_connections, deletes;
    bool moves_edges; /* by steps of the wall clock, and by another --history */
    bool is_long;     /* enough for logs to be compacted, and for keepers to fall behind */

    char layout[MAX_RANKS + 1];
    bool was_in_a_job[MAX_HOSTS];
    struct disk *copies[MAX_HOSTS];
};

static struct schedule schedule_new(uint64_t seed)
{
    struct world *world = world_new(seed);
    world->setup.interval_us = one_in(world, 2) ? 10 * MS : 50 * MS;
    world->setup.network_us = one_in(world, 2) ? MS : 20 * MS;
    world->setup.disk_us = one_in(world, 2) ? MS : 50 * MS;
    world->setup.batch_samples = 8;
    struct schedule schedule = {world, .hosts = 1 + pick(world, MAX_HOSTS)};
    schedule.wipes = one_in(world, 3);
    schedule.restores = one_in(world, 5);
    schedule.forks = one_in(world, 4);
    schedule.losses = one_in(world, 3);
    schedule.diskless = one_in(world, 3);
    schedule.failing_disks = one_in(world, 2);
    schedule.broken_connections = one_in(world, 2);
    schedule.deletes = one_in(world, 2);
    world->setup.expire_ms = one_in(world, 3) ? 20 + pick(world, 300) : 0;
    schedule.moves_edges = one_in(world, 2);
    world->setup.wall_skew_us = any_skew_us(world);
    world->setup.longest_age_us = one_in(world, 2) ? 2 * SECOND : 0;
    world->setup.merge_after_us = 0;
    world->setup.omits_flushes = one_in(world, 2);
    world->setup.history = any_history(world);
    schedule.is_long = one_in(world, 12);
    if (schedule.is_long) {
        world->setup.interval_us = 10 * MS;
        world->setup.series = 16;
        world->setup.batch_samples = 64;
    }
    return schedule;
}

/* ---- In a job ---- */

static void ask_something(struct world *world, struct rank *rank)
{
    if (one_in(world, 20))
        job_drain(world, rank->number);
    else if (one_in(world, 4))
        rank_ask_forget(rank, world_host(world, pick(world, MAX_HOSTS))->name);
    else
        rank_ask_fresh(rank);
}

static void tick(struct world *world, const struct event *event)
{
    const struct schedule *schedule = event->subject;
    struct rank *rank = rank_of(world, any_rank(world));
    world_after(world, pick(world, 20 * MS), *event);
    size_t odds = rank->host->disk_failing && !schedule->is_long ? 4 : 12;
    if (schedule->failing_disks && one_in(world, odds)) {
        rank->host->disk_failing = !rank->host->disk_failing;
        trace(world, "the disk of %s %s", rank->host->name,
              rank->host->disk_failing ? "fails" : "works");
    }
    if (!rank->snapshot || rank->state != RANK_RUNNING)
        return;
    if (schedule->moves_edges && one_in(world, 100)) {
        world->wall_offset_ms += (int64_t)pick(world, 20000) - 10000;
        REACH(world, WALL_STEP);
    }
    if (one_in(world, 8))
        ask_something(world, rank);
    else if (schedule->deletes && one_in(world, 10))
        ask_delete(rank, one_in(world, 4) ? ALL_SHARED : pick(world, world->setup.series));
    else if (schedule->broken_connections && one_in(world, 4))
        client_break(rank);
    else if (one_in(world, 20))
        clients_move(world);
    else if (ledger_open_batches(world) < 20 && (!schedule->is_long || one_in(world, 2)))
        push(rank);
}

static void run_steps(struct world *world, size_t steps)
{
    for (; steps > 0 && world->job.finished < world->job.size; steps--)
        world_step(world, INT64_MAX);
}

/* All die at once, or one does and the others go on for a while. */
static void run_to_a_crash(struct schedule *schedule)
{
    struct world *world = schedule->world;
    size_t size = (size_t)world->job.size;
    world_after(world, 0, (struct event){tick, .subject = schedule});
    run_steps(world,
              pick(world, one_in(world, 3) ? 40 * size : (schedule->is_long ? 2000 : 300) * size));
    if (schedule->is_long && one_in(world, 2))
        for (size_t left = 1000 * size; left > 0 && !rank_of(world, 0)->store.compacting; left--)
            run_steps(world, 1);
    if (world->job.finished == world->job.size) {
        REACHED(world, DRAIN) += !world->job.refused;
    } else if (one_in(world, 2)) {
        REACH(world, SURVIVORS);
        rank_kill(rank_of(world, any_rank(world)));
        run_steps(world, pick(world, 30 * size));
    }
    for (size_t i = 0; i < world->hosts.count; i++)
        world->hosts.at[i]->disk_failing = false;
}

/* ---- Between jobs ---- */

static void shuffle(struct world *world, char *layout)
{
    for (size_t i = strlen(layout); i > 1; i--) {
        size_t other = pick(world, i);
        char host = layout[other];
        layout[other] = layout[i - 1];
        layout[i - 1] = host;
    }
}

static void count_change(struct schedule *schedule, const char *layout)
{
    struct world *world = schedule->world;
    const char *before = schedule->layout;
    REACHED(world, MORE_RANKS) += before[0] && strlen(layout) > strlen(before);
    REACHED(world, FEWER_RANKS) += strlen(layout) < strlen(before);
    REACHED(world, NEW_ROOT) += before[0] && layout[0] != before[0];
    for (const char *at = layout; *at; at++) {
        int host = tolower(*at);
        REACHED(world, HOST_BACK) += schedule->was_in_a_job[host - 'a'] && !strchr(before, host) &&
                                     !strchr(before, toupper(host));
    }
    for (const char *at = layout; *at; at++)
        schedule->was_in_a_job[tolower(*at) - 'a'] = true;
}

static void choose_layout(struct schedule *schedule, bool every_store)
{
    struct world *world = schedule->world;
    char layout[MAX_RANKS + 1] = "";
    size_t size = 0;
    while (size == 0) {
        for (unsigned host = 0; host < schedule->hosts; host++) {
            bool is_away = !every_store && one_in(world, 4);
            bool is_diskless = !every_store && schedule->diskless && one_in(world, 4);
            for (int ranks = is_away ? 0 : 1 + one_in(world, 3); ranks > 0; ranks--)
                layout[size++] = (char)((is_diskless ? 'A' : 'a') + host);
        }
    }
    if (one_in(world, 2))
        shuffle(world, layout);
    layout[0] = (char)tolower(layout[0]);
    count_change(schedule, layout);
    memcpy(schedule->layout, layout, sizeof layout);
}

static void tamper(struct schedule *schedule)
{
    struct world *world = schedule->world;
    unsigned number = pick(world, schedule->hosts);
    struct host *host = world_host(world, number);
    int place = one_in(world, 4);
    world->wall_offset_ms += (int64_t)pick(world, 2000) - (schedule->moves_edges ? 1000 : 0);
    if (schedule->moves_edges && one_in(world, 2)) {
        unsigned before = world->setup.history.count;
        world->setup.history = any_history(world);
        REACHED(world, HISTORY_CHANGED) += world->setup.history.count != before;
    }
    if (schedule->wipes && host->disks[place] && one_in(world, 3))
        host_wipe(world, host, place);
    if (!schedule->restores)
        return;
    if (schedule->copies[number] && one_in(world, 2))
        host_restore(world, host, 0, schedule->copies[number]);
    for (unsigned i = 0; i < schedule->hosts; i++)
        if (!schedule->copies[i] && world_host(world, i)->disks[0])
            schedule->copies[i] = disk_copy(world_host(world, i)->disks[0]);
}

static void run_jobs(struct schedule *schedule)
{
    struct world *world = schedule->world;
    enum start_flags flags = 0;
    for (unsigned jobs = 3 + pick(world, 8); jobs > 0; jobs--) {
        if (!flags && (!schedule->layout[0] || !one_in(world, 4)))
            choose_layout(schedule, false);
        job_launch(world, schedule->layout, flags);
        flags = 0;
        if (!schedule->forks && ledger_would_fork(world))
            continue;
        run_to_a_crash(schedule);
        if (world->job.refused)
            flags = operator_remedy(world);
        if (flags == ACCEPT_LOSS && !schedule->losses)
            flags = 0;
        job_kill(world);
        tamper(schedule);
    }
}

/* Every host returns, and the trouble stops. */
static void settle_accounts(struct world *world, const char *layout)
{
    operator_insist(world, layout);
    clients_move(world);
    run_until(world, clients_are_done(world));
    fresh(world, any_rank(world));
    ledger_check_acknowledged(world);
    int64_t since_us = now_us(world);
    run_until(world, longest_journal(world) == 0);
    assert_in_range(now_us(world) - since_us, 0, SECOND);
    job_drain(world, any_rank(world));
    run_until(world, world->job.finished == world->job.size);
}

TEST(random_trouble_loses_nothing_and_counts_nothing_twice)
{
    static const char *const names[] = {CASES(CASE_NAME)};
    uint64_t reached[REACHED_COUNT] = {0};
    FOR_SEEDS (seed, USUAL_SEEDS) {
        struct schedule schedule = schedule_new(seed);
        run_jobs(&schedule);
        choose_layout(&schedule, true);
        settle_accounts(schedule.world, schedule.layout);
        for (int i = 0; i < REACHED_COUNT; i++)
            reached[i] += schedule.world->reached[i];
        for (unsigned i = 0; i < schedule.hosts; i++)
            disk_free(schedule.copies[i]);
        world_free(schedule.world);
    }
    struct seeds seeds = seeds_range(USUAL_SEEDS);
    if (seeds.end - seeds.next >= USUAL_SEEDS)
        seeds_check_reached(names, reached, REACHED_COUNT);
}

/* Crashes a changed start after this many events, and checks the next start. Returns false once
 * `steps` is past the job's first few epochs. */
static bool crash_after(uint64_t seed, size_t steps)
{
    struct world *world = world_new(seed);
    world->setup.interval_us = 20 * MS;
    assert_true(job_start(world, "aabcd", 0));
    push_everywhere(world);
    run_until(world, clients_are_done(world));
    push_everywhere(world);
    run_for(world, 5 * MS);

    /* This layout has other keepers, and a store to adopt. */
    job_launch(world, "dcba", 0);
    uint64_t epochs = REACHED(world, EPOCH);
    run_steps(world, steps);
    bool is_early = REACHED(world, EPOCH) < epochs + 6;

    assert_true(job_start(world, "bdaca", 0));
    check_everywhere(world);
    world_free(world);
    return is_early;
}

TEST(a_crash_at_each_step_of_a_changed_start_needs_no_operator)
{
    FOR_SEEDS (seed, 1) {
        size_t steps = 0;
        while (crash_after(seed, steps))
            steps++;
        assert_true(steps > 200);
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        SIM_TEST(random_trouble_loses_nothing_and_counts_nothing_twice),
        SIM_TEST(a_crash_at_each_step_of_a_changed_start_needs_no_operator),
    };
    return SIM_RUN(tests, argv);
}

/* Weeks of samples, questions and trouble. saga.h and judge.c do the checking as they run. */
#include <inttypes.h>

#include "tests/sim/archive/saga.h"
#include "tests/sim/operator.h"
#include "tests/sim/service/service.h"

#define LASTING_SEEDS 3
#define PLAIN_SEEDS 6
#define HOSTS "abcdE"
#define HOST_COUNT 5

static uint64_t met[MET_COUNT];
static char folder[sizeof((struct saga *)0)->folder];

static const struct tiers usual_history = {3, {6, 10, 12}, {10000, MINUTE_MS, 5 * MINUTE_MS}};

static struct saga *begin(uint64_t seed, size_t delete_odds)
{
    struct world *world = world_new(seed);
    struct world_setup *setup = &world->setup;
    setup->interval_us = (7 * MINUTE_MS + pick(world, 5 * MINUTE_MS)) * MS;
    setup->stall_timeout_us = 2 * setup->interval_us;
    setup->wall_skew_us = 0;
    setup->history = usual_history;
    setup->history_bytes = 300 + pick(world, 1500);
    setup->archive_ms = 30 * DAY_MS;
    /* With the shorter, a series expires while the history still has it. */
    setup->expire_ms = seed % 2 ? 35 * MINUTE_MS : 6 * HOUR_MS;
    setup->log_bytes = 32 << 10;
    world->wall_offset_ms += pick(world, DAY_MS);
    struct saga *saga = saga_new(world, met);
    saga->delete_odds = delete_odds;
    memcpy(folder, saga->folder, sizeof folder);
    return saga;
}

static int64_t intervals_ms(const struct saga *saga, int count)
{
    return count * saga->world->setup.interval_us / MS;
}

static void ask_and_wait(struct saga *saga, int count, const struct time_span *span)
{
    for (; count > 0; count--)
        questions_ask(saga, span);
    run_until(saga->world, saga->open_polls == 0);
}

static bool have_keepers_all(const struct saga *saga)
{
    for (size_t i = 0; i < saga->ranks.count; i++)
        if (saga->ranks.at[i]->snapshot->is_keeper && !archivist_has_all(saga->ranks.at[i]))
            return false;
    return true;
}

/* From then on, no answer may have a gap. */
static void catch_up(struct saga *saga)
{
    for (int tries = 0; tries == 0 || !have_keepers_all(saga); tries++) {
        check(tries < 12, "a keeper does not catch up");
        ask_and_wait(saga, 1, NULL);
        saga_live(saga, intervals_ms(saga, 1));
    }
    saga->may_lack_files = false;
}

/* Lives until some node gets to a random moment, and a little longer. Returns NULL if none does. */
static struct rank *await_moment(struct saga *saga, enum moment moment)
{
    struct world *world = saga->world;
    saga->awaited = moment;
    saga_live(saga, intervals_ms(saga, moment == AT_FETCHING ? 3 : 30));
    struct rank *victim = saga->victim;
    saga->awaited = AT_NONE;
    saga->victim = NULL;
    if (!victim)
        return NULL;
    saga->met[MET_CRASH_ORDERED + moment - AT_ORDERED]++;
    trace(world, "%s is at the moment %d", victim->host->name, moment);
    run_for(world, one_in(world, 2) ? 0 : world_delay(world, 50 * MS));
    return victim;
}

static enum moment any_moment(struct world *world)
{
    enum moment moment = 1 + pick(world, MOMENTS - 1);
    return moment == AT_FETCHING ? AT_LISTED : moment;
}

/* One keeper's copy of a file is spoiled, or every keeper's. */
static void spoil_file(struct saga *saga, bool is_lost)
{
    struct arena arena = {0};
    const Piece__Catalog *catalog =
        retired_read_catalog(&saga->ranks.at[0]->snapshot->retired, &arena);
    Piece__File file = PIECE__FILE__INIT;
    if (catalog->n_files > 0 && !(is_lost && catalog->filing))
        file = *catalog->files[pick(saga->world, catalog->n_files)];
    arena_free(&arena);
    if (!file.digest)
        return;
    const struct rank *chosen = saga_any_keeper(saga);
    for (size_t i = 0; i < saga->ranks.count; i++)
        if (is_lost || saga->ranks.at[i] == chosen)
            archivist_spoil(saga->ranks.at[i], file.digest);
    if (is_lost)
        vec_push(&saga->lost, SPAN_OF(&file));
    saga->may_be_damaged = true;
    /* If all keepers lack something, one is chosen before it has found its own damage. */
    saga->may_lack_files = saga->lost.count > 0;
    ask_and_wait(saga, 1, &SPAN_OF(&file));
    saga_live(saga, intervals_ms(saga, 2));
    catch_up(saga);
    saga->may_be_damaged = false;
    ask_and_wait(saga, 1, &SPAN_OF(&file));
    saga->met[is_lost ? MET_LOST : MET_MENDED]++;
}

static void check_end(struct saga *saga)
{
    saga_check_files(saga);
    int64_t now_ms = saga->ranks.at[0]->snapshot->clock_ms;
    ask_and_wait(saga, 1, &(struct time_span){now_ms - 45 * DAY_MS, now_ms});
    ask_and_wait(saga, 20, NULL);
}

/* ---- Lasting nodes ---- */

struct schedule {
    struct saga *saga;
    struct service *service;
    struct world *world;
    char head;
};

/* Launches all hosts but one, which may be 0. Sometimes another is the head, which needs a disk. */
static void launch_without(struct schedule *schedule, char absent)
{
    char head = schedule->head;
    while (schedule->head == absent || one_in(schedule->world, 3))
        schedule->head = (char)('a' + pick(schedule->world, HOST_COUNT - 1));
    MET(schedule->saga, OTHER_HEAD) += head != schedule->head;
    char hosts[HOST_COUNT + 1] = {schedule->head};
    char *next = hosts + 1;
    FOR_SITES (site, schedule->service)
        if (site->host->name[0] != absent && site->host->name[0] != schedule->head)
            *next++ = site->host->name[0];
    for (int tries = 0;; tries++) {
        const struct launch *launch =
            launcher_run(schedule->service, hosts,
                         (struct launch_options){
                             .replace_voter = absent && one_in(schedule->world, 6) ? absent : 0});
        check(tries < 5 && !launch->refusal[0], "no job serves on %s: %s", hosts, launch->refusal);
        if (launch_is_serving(launch) && !view_at(schedule->service, hosts[0]).wants_new_job)
            return;
    }
}

static struct site *any_keeper(struct schedule *schedule)
{
    return site_of(schedule->service, saga_any_keeper(schedule->saga)->host->name[0]);
}

/* The victim dies, or most hosts lose power. They answer with no job for a while. */
static void crash(struct schedule *schedule, enum moment moment)
{
    struct world *world = schedule->world;
    const struct rank *victim = await_moment(schedule->saga, moment);
    if (!victim)
        return;
    bool is_power_cut = one_in(world, 2);
    FOR_SITES (site, schedule->service)
        if (site->host == victim->host || (is_power_cut && !one_in(world, 4)))
            process_kill(site);
    FOR_SITES (site, schedule->service)
        process_start(site);
    run_for(world, SECOND);
    ask_and_wait(schedule->saga, 2, NULL);
    if (one_in(world, 4))
        saga_live(schedule->saga, pick(world, 3 * HOUR_MS));
    launch_without(schedule, 0);
}

/* A keeper is down or cut off for up to three days. It may crash while it catches up. */
static void lose_keeper(struct schedule *schedule)
{
    struct world *world = schedule->world;
    struct site *site = any_keeper(schedule);
    unsigned kind = pick(world, 4);
    if (kind == 0)
        service_partition(schedule->service, site->host->name);
    else
        process_kill(site);
    launch_without(schedule, site->host->name[0]);
    saga_live(schedule->saga, pick(world, kind == 0          ? 6 * HOUR_MS
                                          : one_in(world, 4) ? 3 * DAY_MS
                                                             : 8 * HOUR_MS));
    service_heal(schedule->service);
    launch_without(schedule, 0);
    MET(schedule->saga, KEEPER_AWAY)++;
    MET(schedule->saga, OTHER_KEEPERS) += !site->process->rank.snapshot->is_keeper;
    if (one_in(world, 2))
        crash(schedule, AT_FETCHING);
}

/* Questions go to a keeper that hangs, and must find another. */
static void hang_keeper(struct schedule *schedule)
{
    struct saga *saga = schedule->saga;
    struct rank *rank = &any_keeper(schedule)->process->rank;
    run_until(schedule->world, saga->open_polls == 0);
    saga->may_be_silent = true;
    rank_stop(rank);
    ask_and_wait(saga, 3, NULL);
    rank_continue(rank);
    run_for(schedule->world, SECOND);
    saga->may_be_silent = false;
}

/* A keeper's disk is slow, so that its store falls behind its files. */
static void slow_disk(struct schedule *schedule)
{
    struct host *host = any_keeper(schedule)->host;
    host->disk_lag_us = 3 * schedule->world->setup.interval_us;
    saga_live(schedule->saga, intervals_ms(schedule->saga, 4));
    const struct rank *victim = await_moment(schedule->saga, AT_LISTED);
    host->disk_lag_us = 0;
    process_kill(site_of(schedule->service, host->name[0]));
    if (victim)
        process_kill(site_of(schedule->service, victim->host->name[0]));
    launch_without(schedule, 0);
}

/* All hosts lose power after they have applied a new catalog, and before any disk has it. */
static void undo_catalog(struct schedule *schedule)
{
    FOR_SITES (site, schedule->service)
        site->host->disk_lag_us = 10 * SECOND;
    await_moment(schedule->saga, AT_LISTED);
    run_for(schedule->world, SECOND);
    FOR_SITES (site, schedule->service) {
        process_kill(site);
        site->host->disk_lag_us = 0;
    }
    launch_without(schedule, 0);
}

static void wipe_keeper(struct schedule *schedule)
{
    site_wipe(any_keeper(schedule));
    launch_without(schedule, 0);
    MET(schedule->saga, KEEPER_WIPED)++;
}

/* What a trimmed state lacks is lost for good. A hollow bucket takes along those that it merges
 * with. */
static void note_trimmed(struct saga *saga, const struct snapshot *snapshot)
{
    const struct history *history = &snapshot->history;
    for (uint32_t i = 0; i < history->bucket_count; i++)
        if (history->buckets[i].is_hollow)
            vec_push(&saga->lost, grid_multiple(&history->grid, 5 * MINUTE_MS,
                                                history->buckets[i].span.from_ms));
    for (size_t i = 0; i < snapshot->retired.unfiled_count; i++)
        if (snapshot->retired.unfiled[i].series.size == 0)
            vec_push(&saga->lost, snapshot->retired.unfiled[i].span);
}

/* Two keepers die, or all three. The other hosts take over, and hours later the keepers return. */
static void take_over(struct schedule *schedule, bool has_no_keeper)
{
    struct saga *saga = schedule->saga;
    await_moment(saga, any_moment(schedule->world));
    const struct site *spared = has_no_keeper ? NULL : any_keeper(schedule);
    char hosts[HOST_COUNT + 1] = "", *next = hosts;
    FOR_SITES (site, schedule->service)
        if (site == spared || !site->process->rank.snapshot->is_keeper)
            *next++ = site->host->name[0];
        else
            process_kill(site);
    saga->may_lack_files = true;
    const struct launch *launch =
        launcher_run(schedule->service, hosts, (struct launch_options){.flags = ACCEPT_LOSS});
    check(launch_is_serving(launch), "%s cannot take over: %s", hosts, launch->refusal);
    if (has_no_keeper)
        note_trimmed(saga, rank_at(schedule->service, hosts[0])->snapshot);
    saga_live(saga, pick(schedule->world, 8 * HOUR_MS));
    launch_without(schedule, 0);
    saga->met[has_no_keeper ? MET_TAKE_OVER_TRIMMED : MET_TAKE_OVER]++;
}

static void make_trouble(struct schedule *schedule, bool loses_files)
{
    struct world *world = schedule->world;
    unsigned kind = pick(world, 18);
    if (kind < 8)
        crash(schedule, any_moment(world));
    else if (kind == 8)
        undo_catalog(schedule);
    else if (kind < 12)
        lose_keeper(schedule);
    else if (kind == 12)
        hang_keeper(schedule);
    else if (kind == 13)
        slow_disk(schedule);
    else if (kind == 14 && one_in(world, 2))
        wipe_keeper(schedule);
    else if (kind == 15)
        take_over(schedule, false);
    else
        spoil_file(schedule->saga, loses_files && one_in(world, 2));
}

/* Of every three seeds, one has a small --archive-size, and one loses files for good. */
TEST(forty_days_with_trouble_match_the_reference_from_every_node)
{
    FOR_SEEDS (seed, LASTING_SEEDS) {
        struct saga *saga = begin(seed, 400);
        struct world *world = saga->world;
        for (size_t i = 0; seed % 3 == 0 && i < MAX_HOSTS; i++)
            saga->archive_bytes[i] = (450 + 100 * pick(world, 2)) << 10;
        struct schedule schedule = {saga, service_new(world, HOSTS), world, .head = 'a'};
        launcher_recover(schedule.service);
        for (int round = 0; now_us(world) < 40 * DAY_MS * MS; round++) {
            saga_live(saga, pick(world, 10 * HOUR_MS));
            if (seed % 3 == 2 && round == 50)
                take_over(&schedule, true);
            else
                make_trouble(&schedule, seed % 3 == 2);
            catch_up(saga);
        }
        check_end(saga);
        service_free(schedule.service);
        saga_free(saga);
    }
}

/* ---- Plain jobs ---- */

/* The first three hosts with a state folder are keepers, so any two layouts share a keeper. A
 * capital has no state folder. */
static const char *const layouts[] = {"abcdE", "abcd", "bacd",  "dabc", "aabcE", "abbdc",
                                      "cdab",  "acE",  "bbcad", "dcaE", "adE"};

/* Buckets that lie across the hours' edges overlap those of late samples, and so form chains. */
#define CHAIN_MS (6 * HOUR_MS)

static void change_settings(struct saga *saga)
{
    static const struct tiers histories[] = {{3, {6, 10, 12}, {10000, MINUTE_MS, 5 * MINUTE_MS}},
                                             {1, {10}, {MINUTE_MS}},
                                             {2, {5, 24}, {MINUTE_MS, 5 * MINUTE_MS}},
                                             {2, {6, 8}, {10 * MINUTE_MS, HOUR_MS}},
                                             {2, {4, 6}, {7 * MINUTE_MS, 21 * MINUTE_MS}}};
    static const int64_t reaches_ms[] = {0, 12 * HOUR_MS, 3 * DAY_MS, 30 * DAY_MS, 30 * DAY_MS};
    struct world *world = saga->world;
    if (one_in(world, 2)) {
        world->setup.archive_ms = reaches_ms[pick(world, LENGTH(reaches_ms))];
        MET(saga, OTHER_REACH)++;
        return;
    }
    const struct tiers *history = &histories[pick(world, LENGTH(histories))];
    world->setup.history = *history;
    int64_t widest_ms = history->width_ms[history->count - 1];
    if (widest_ms > 5 * MINUTE_MS)
        saga->slack_ms = int64_max(saga->slack_ms, HOUR_MS % widest_ms ? CHAIN_MS : widest_ms);
    MET(saga, OTHER_HISTORY)++;
}

TEST(plain_jobs_with_other_hosts_and_settings_match_the_reference)
{
    FOR_SEEDS (seed, PLAIN_SEEDS) {
        struct saga *saga = begin(seed, 40);
        struct world *world = saga->world;
        /* With rounds that are shorter than most buckets, most epochs are heartbeats. */
        bool is_quick = seed % 3 == 0;
        if (is_quick)
            world->setup.interval_us = 45 * SECOND;
        operator_insist(world, layouts[0]);
        while (now_us(world) < (is_quick ? 3 : 7) * DAY_MS * MS) {
            saga_live(saga, pick(world, (is_quick ? 3 : 8) * HOUR_MS));
            if (one_in(world, 6) && world->setup.archive_ms > 0)
                spoil_file(saga, false);
            await_moment(saga, any_moment(world));
            job_kill(world);
            run_for(world, one_in(world, 4) ? (int64_t)pick(world, 5 * HOUR_MS) * MS : SECOND);
            if (one_in(world, 3))
                change_settings(saga);
            saga->may_lack_files = true;
            operator_insist(world, layouts[pick(world, LENGTH(layouts))]);
            if (world->setup.archive_ms > 0)
                catch_up(saga);
            saga->may_lack_files = false;
        }
        check_end(saga);
        world_free(world);
        saga_free(saga);
    }
}

TEST(the_schedules_have_reached_every_case)
{
    static const char *const names[] = {ARCHIVE_CASES(CASE_NAME)};
    struct seeds seeds = seeds_range(LASTING_SEEDS);
    if (seeds.end - seeds.next < LASTING_SEEDS)
        skip();
    seeds_check_reached(names, met, LENGTH(names));
}

static int remove_folder(void **state)
{
    saga_remove_folder(folder);
    return seed_teardown(state);
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(forty_days_with_trouble_match_the_reference_from_every_node,
                                  remove_folder),
        cmocka_unit_test_teardown(plain_jobs_with_other_hosts_and_settings_match_the_reference,
                                  remove_folder),
        cmocka_unit_test(the_schedules_have_reached_every_case),
    };
    return SIM_RUN(tests, argv);
}

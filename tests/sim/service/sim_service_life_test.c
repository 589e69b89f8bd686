/* A lasting node's life, and what one bad host costs the others. */
#include "daemon/query/coverage.h"
#include "daemon/tree/state.h"
#include "tests/sim/service/timeline.h"

enum disk_trouble {
    DISK_FULL,
    DISK_SLOW,
    DISK_HUNG,
    DISK_TROUBLES,
};

static void spoil_disk(struct site *site, enum disk_trouble trouble)
{
    site->host->disk_failing = trouble == DISK_FULL;
    site->host->disk_lag_us = trouble == DISK_SLOW ? 6 * SECOND : 0;
    site->host->disk_hung = trouble == DISK_HUNG;
}

static bool is_stale_at(struct service *service, char host)
{
    const struct rank *rank = rank_at(service, host);
    return coverage_is_stale(rank->snapshot, instant_of(rank).us);
}

/* The nodes' time since `from_ms` that this node's answers say they do not cover. */
static int64_t missing_ms_at(struct service *service, char host, int64_t from_ms)
{
    struct arena arena = {0};
    const struct snapshot *snapshot = rank_at(service, host)->snapshot;
    double share =
        coverage_describe(snapshot, (struct time_span){from_ms, snapshot->clock_ms}, 0, &arena)
            ->uncovered;
    arena_free(&arena);
    return (int64_t)ceil(share * service->size * (double)(snapshot->clock_ms - from_ms));
}

/* Checks that the answers of every node that runs name this host as late, and no other. */
static void assert_only_late(struct service *service, const struct site *late)
{
    FOR_SITES (site, service) {
        if (!site_is_running(site))
            continue;
        struct arena arena = {0};
        const struct rank *rank = &site->process->rank;
        const Welford__Coverage *coverage = coverage_describe(
            rank->snapshot, coverage_life(rank->snapshot), instant_of(rank).us, &arena);
        check(coverage->n_late == 1 && strcmp(coverage->late[0], late->host->name) == 0,
              "%s calls %zu nodes late, and should call only %s", site->host->name,
              coverage->n_late, late->host->name);
        arena_free(&arena);
    }
}

/* Every client pushes a batch every quarter of a second. */
static void run_under_load(struct service *service, int64_t duration_us)
{
    for (; duration_us > 0; duration_us -= SECOND / 4) {
        FOR_SITES (site, service)
            if (site->process && site->process->rank.snapshot)
                push(&site->process->rank);
        run_for(service->world, SECOND / 4);
    }
}

/* ---- With and without a job ---- */

TEST(a_node_acknowledges_before_its_first_job_and_between_jobs)
{
    FOR_SEEDS (seed, 10) {
        struct service *service = service_new(timeline_world(seed), "abCd");
        FOR_SITES (site, service)
            process_start(site);
        push_and_wait(service, "abcd");
        assert_int_equal(rank_at(service, 'd')->snapshot->epoch, 0);
        assert_true(is_stale_at(service, 'd'));

        struct launch *launch = serve(service, "abcd");
        assert_int_equal(counted_by(launch), 4);
        assert_false(is_stale_at(service, 'd'));
        kill_on(service, "ab");
        run_until(service->world, launch->left == launch->size);
        assert_true(is_stale_at(service, 'd'));
        assert_true(rank_at(service, 'd')->snapshot->series_count > 4);
        push_and_wait(service, "cd");
        end_exact(service);
    }
}

TEST(equal_replicas_are_kept_and_an_older_one_is_reloaded)
{
    FOR_SEEDS (seed, 10) {
        struct service *service = settled_service(timeline_world(seed), "abcde");
        run_for(service->world, SECOND / 10);
        assert_int_equal(serve(service, "cabde")->state_bytes, 0);
        run_for(service->world, SECOND / 10);
        assert_int_equal(serve(service, "bcde")->state_bytes, 0);
        push_and_wait(service, "abcde");
        assert_true(serve(service, "abcde")->state_bytes > 0);
        assert_int_equal(SEEN(service, RELOADED), 1);
        end_exact(service);
    }
}

TEST(a_large_state_is_reloaded_whole_after_a_job_that_ends_halfway)
{
    FOR_SEEDS (seed, 1) {
        struct world *world = timeline_world(seed);
        world->setup.series = 10 * (PIECE_TARGET_BYTES / sizeof(struct moments));
        world->setup.batch_samples = 4 * world->setup.series;
        world->setup.receipts = false;
        struct service *service = service_new(world, "abcd");
        serve(service, "abcd");
        push_and_trim(service, "d");
        serve(service, "bc");
        push_and_wait(service, "abd");

        struct launch *launch = launcher_launch(service, "adbc", USUALLY);
        run_until(world, rank_at(service, 'a')->node->replica.working.series_count > 0 &&
                             !rank_at(service, 'a')->node->is_replica_whole);
        relay_end(&launch->seats[0], 0);
        push_and_wait(service, "ad");
        assert_int_equal(launch->serving, 0);
        assert_true(serve(service, "dabc")->state_bytes > 8 * (size_t)PIECE_TARGET_BYTES);
        ledger_check_all(world, rank_at(service, 'a')->snapshot);
        service_free(service);
    }
}

TEST(only_the_time_in_which_a_node_was_down_is_a_gap)
{
    FOR_SEEDS (seed, 10) {
        struct service *service = settled_service(timeline_world(seed), "abcd");
        int64_t from_ms = rank_at(service, 'b')->snapshot->clock_ms;
        serve(service, "bc");
        run_for(service->world, 10 * SECOND);
        serve(service, "abcd");
        assert_int_equal(missing_ms_at(service, 'b', from_ms), 0);

        kill_on(service, "d");
        serve(service, "abc");
        run_for(service->world, 10 * SECOND);
        serve(service, "abcd");
        assert_in_range(missing_ms_at(service, 'b', from_ms), 10000, 11500);
        end_exact(service);
    }
}

static void pause_hosts(struct service *service, const char *hosts, int64_t duration_us)
{
    for (const char *host = hosts; *host; host++)
        rank_stop(rank_at(service, *host));
    run_for(service->world, duration_us);
    for (const char *host = hosts; *host; host++)
        rank_continue(rank_at(service, *host));
    run_for(service->world, 3 * SECOND);
}

/* The simulator wakes a node only when it is due, so a pause can seem a second longer. */
TEST(each_long_pause_is_a_gap_once_whether_or_not_it_ends_the_job)
{
    FOR_SEEDS (seed, 10) {
        struct service *service = settled_service(timeline_world(seed), "abcd");
        int64_t from_ms = rank_at(service, 'b')->snapshot->clock_ms;
        pause_hosts(service, "d", SECOND);
        assert_int_equal(missing_ms_at(service, 'b', from_ms), 0);

        pause_hosts(service, "abcd", 50 * SECOND);
        assert_in_range(missing_ms_at(service, 'b', from_ms), 199000, 204000);

        serve(service, "abc");
        from_ms = rank_at(service, 'b')->snapshot->clock_ms;
        for (int i = 0; i < 2; i++) {
            pause_hosts(service, "d", 40 * SECOND);
            run_for(service->world, 20 * SECOND);
        }
        for (int i = 0; i < 2; i++) {
            serve(service, "abcd");
            assert_in_range(missing_ms_at(service, 'b', from_ms), 79000, 82000);
        }
        end_exact(service);
    }
}

TEST(pauses_count_while_a_node_is_late_and_before_its_first_job)
{
    FOR_SEEDS (seed, 10) {
        struct service *service = settled_service(timeline_world(seed), "abcd");
        int64_t from_ms = rank_at(service, 'b')->snapshot->clock_ms;
        site_of(service, 'd')->host->disk_hung = true;
        for (int i = 0; i < 2; i++) {
            push_on(service, "d");
            run_for(service->world, 5 * SECOND);
            pause_hosts(service, "d", 40 * SECOND);
            serve(service, "abcd");
        }
        site_of(service, 'd')->host->disk_hung = false;
        run_for(service->world, 10 * SECOND);
        assert_in_range(missing_ms_at(service, 'b', from_ms), 79000, 82000);

        from_ms = rank_at(service, 'b')->snapshot->clock_ms;
        kill_on(service, "d");
        process_start(site_of(service, 'd'));
        run_for(service->world, 5 * SECOND);
        pause_hosts(service, "d", 40 * SECOND);
        serve(service, "abcd");
        run_for(service->world, 3 * SECOND);
        assert_in_range(missing_ms_at(service, 'b', from_ms), 39000, 42000);
        end_exact(service);
    }
}

TEST(the_time_whose_samples_a_take_over_has_abandoned_is_a_gap)
{
    FOR_SEEDS (seed, 10) {
        struct service *service = settled_service(timeline_world(seed), "abc");
        int64_t from_ms = rank_at(service, 'c')->snapshot->clock_ms;
        service_partition(service, "c");
        serve(service, "ab");
        run_for(service->world, 20 * SECOND);
        push_and_trim(service, "a");
        kill_on(service, "b");
        serve_with(service, "c", (struct launch_options){.flags = TAKE_OVER});
        service_heal(service);
        serve(service, "ca");
        int64_t absent_ms = rank_at(service, 'c')->snapshot->clock_ms - from_ms; /* of b */
        assert_true(missing_ms_at(service, 'c', from_ms) > absent_ms + 20000);
        service_free(service);
    }
}

TEST(a_minority_forms_no_job_and_its_samples_are_counted_when_it_returns)
{
    FOR_SEEDS (seed, 10) {
        struct service *service = settled_service(timeline_world(seed), "abcde");
        service_partition(service, "ade");
        run_until(service->world, view_at(service, 'a').stage == NODE_ALONE);
        assert_refused(service, "ade", 0, "it lacks b, c");
        struct launch *launch = serve(service, "cb");
        push_and_wait(service, "ade");
        push_and_trim(service, "b");
        assert_in_range(counted_by(launch), 5 + 1, 5 + 2);
        end_exact(service);
    }
}

TEST(a_node_that_stops_hands_over_its_samples_even_with_no_disk)
{
    FOR_SEEDS (seed, 20) {
        struct service *service = settled_service(timeline_world(seed), seed % 2 ? "abcD" : "ABCD");
        struct process *process = site_of(service, 'd')->process;
        push_and_wait(service, "d");
        int64_t since_us = now_us(service->world);
        process_stop(process);
        run_until(service->world, view_at(service, 'a').stage == NODE_ALONE);
        assert_in_range(now_us(service->world) - since_us, 0, SECOND / 2);
        assert_string_equal(view_at(service, 'a').end->culprit, "d");
        assert_false(process->was_drained);

        kill_on(service, "ad");
        assert_int_equal(counted_by(serve(service, "bc")), 5);
        end_exact(service);
    }
}

TEST(a_drain_counts_all_that_was_acknowledged_and_ends_every_node)
{
    FOR_SEEDS (seed, 20) {
        struct service *service = settled_service(timeline_world(seed), "abcDe");
        const struct launch *launch = service->sites[0].process->seat->launch;
        push_and_wait(service, "abcde");
        process_drain(service->sites[seed % 5].process);
        run_until(service->world, launch->left == launch->size);
        assert_int_equal(SEEN(service, DRAINED), 5);
        assert_int_equal(counted_by(launch), 10);
        end_exact(service);
    }
}

/* ---- One bad host ---- */

TEST(a_bad_disk_is_late_within_three_intervals_and_holds_up_nothing)
{
    FOR_SEEDS (seed, 2 * 5 * DISK_TROUBLES) {
        struct service *service = settled_service(timeline_world(seed), "abcde");
        struct site *bad = &service->sites[seed % 5], *good = &service->sites[(seed + 1) % 5];
        run_under_load(service, pick(service->world, SECOND));
        spoil_disk(bad, (enum disk_trouble)(seed % DISK_TROUBLES));
        run_under_load(service, 3 * SECOND);

        const struct rank *rank = &good->process->rank;
        for (int second = 0; second < 10; second++) {
            uint64_t epoch = rank->snapshot->epoch;
            assert_only_late(service, bad);
            run_under_load(service, SECOND + SECOND / 4);
            assert_true(rank->snapshot->epoch > epoch);
            assert_in_range(rank->store.disks[0]->last - good->process->trimmed[0], 0, 25);
        }
        end_exact(service);
    }
}

TEST(a_bad_disk_stops_no_start_however_many_there_are)
{
    FOR_SEEDS (seed, 2 * 4 * DISK_TROUBLES) {
        struct service *service = settled_service(timeline_world(seed), "abcd");
        struct site *bad = &service->sites[seed % 4];
        spoil_disk(bad, (enum disk_trouble)(seed % DISK_TROUBLES));
        for (int job = 0; job < 12; job++) {
            push_on(service, "abcd");
            int64_t since_us = now_us(service->world);
            serve(service, job % 2 ? "abcd" : "cabd");
            assert_in_range(now_us(service->world) - since_us, 0, 3 * SECOND / 2);
        }
        run_under_load(service, 3 * SECOND);
        assert_only_late(service, bad);
        end_exact(service);
    }
}

TEST(a_node_that_starts_on_a_full_disk_joins_and_is_late)
{
    FOR_SEEDS (seed, 8) {
        struct service *service = settled_service(timeline_world(seed), "abcd");
        struct site *bad = &service->sites[seed % 4];
        process_kill(bad);
        spoil_disk(bad, DISK_FULL);
        launcher_launch(service, "abcd", USUALLY);
        run_under_load(service, 3 * SECOND);
        assert_only_late(service, bad);
        end_exact(service);
    }
}

TEST(a_hung_node_is_late_within_three_intervals_and_is_then_named_as_the_culprit)
{
    FOR_SEEDS (seed, 40) {
        struct service *service = settled_service(timeline_world(seed), "abcdefgh");
        struct site *hung = &service->sites[seed % 8];
        hung->process->seat->launch->options.is_careless = true;
        run_under_load(service, pick(service->world, SECOND));
        rank_stop(&hung->process->rank);
        run_for(service->world, 3 * SECOND - 100 * MS);
        assert_only_late(service, hung);

        run_for(service->world, 2 * SECOND);
        FOR_SITES (site, service)
            if (site != hung)
                assert_string_equal(node_view(site->process->rank.node).end->culprit,
                                    hung->host->name);
        end_exact(service);
    }
}

/* ---- Bounds ---- */

TEST(a_node_that_is_alone_for_long_keeps_a_small_journal_and_little_in_memory)
{
    FOR_SEEDS (seed, 4) {
        struct world *world = timeline_world(seed);
        world->setup.receipts = false;
        world->setup.omits_sketches = seed % 2;
        struct service *service = service_new(world, "abc");
        serve(service, "abc");
        kill_on(service, "ab");
        for (int second = 0; second < 500; second++) {
            run_under_load(service, SECOND);
            const struct rank *rank = rank_at(service, 'c');
            const struct disk *disk = rank->store.disks[0];
            size_t records = 0, bytes = 0;
            for (size_t i = 0; i < disk->journal.count; i++) {
                records += disk->journal.at[i].count > 0;
                for (size_t k = 0; k < disk->journal.at[i].count; k++)
                    bytes += disk->journal.at[i].at[k]->size;
            }
            size_t waiting = 0;
            for (size_t i = 0; i < rank->node->pending.deltas.count; i++)
                waiting += delta_bytes(rank->node->pending.deltas.at[i]);
            /* Sketches make a merged record larger than a commit's, so it takes more of those to
             * double it. The third part is for keys, and for the records that await a merge. */
            assert_in_range(bytes, 0, 3 * waiting + 2048);
            if (world->setup.omits_sketches)
                assert_in_range(records, 0, 30);
            assert_in_range(rank->node->pending.deltas.count, 0, 12);
        }
        serve(service, "abc");
        ledger_check_all(world, rank_at(service, 'c')->snapshot);
        service_free(service);
    }
}

TEST(little_waits_for_a_keepers_disk_that_hangs_for_long)
{
    FOR_SEEDS (seed, 3) {
        struct world *world = timeline_world(seed);
        world->setup.receipts = false;
        struct service *service = service_new(world, "abcD");
        serve(service, "abcd");
        spoil_disk(&service->sites[seed % 3], DISK_HUNG);
        for (int second = 0; second < 300; second++) {
            run_under_load(service, SECOND);
            FOR_SITES (site, service) {
                const struct rank *rank = &site->process->rank;
                assert_in_range(rank->store.seals.count, 0, 4 * WORKERS + 1);
                assert_in_range(rank->store.work.count, 0, 20);
                assert_in_range(rank->store.disks[0]->journal.count, 0, 30);
                assert_in_range(rank->node->shares.count, 0, 8);
            }
        }
        service->sites[seed % 3].host->disk_hung = false;
        run_until(world, clients_are_done(world));
        run_for(world, 3 * SECOND);
        ledger_check_all(world, rank_at(service, 'd')->snapshot);
        service_free(service);
    }
}

/* ---- Commands, settings and clocks ---- */

TEST(a_confirmed_delete_outlives_any_voter_and_takes_no_interval)
{
    FOR_SEEDS (seed, 30) {
        struct service *service = settled_service(timeline_world(seed), "abcd");
        struct process *process = site_of(service, 'd')->process;
        int64_t since_us = now_us(service->world);
        process_delete(process, ALL_SHARED);
        run_until(service->world, process->commands.count == 0);
        assert_int_equal(SEEN(service, DELETE_CONFIRMED), 1);
        assert_in_range(now_us(service->world) - since_us, 0, SECOND / 2);

        kill_on(service, "abcd");
        serve(service, (const char *[]){"ab", "ac", "bc"}[seed % 3]);
        assert_int_equal(rank_at(service, seed % 3 ? 'c' : 'a')->snapshot->series_count, 4);
        end_exact(service);
    }
}

TEST(a_new_head_keeps_the_settings_and_the_first_host_changes_them)
{
    FOR_SEEDS (seed, 10) {
        struct service *service = settled_service(timeline_world(seed), "abc");
        site_of(service, 'b')->expire_ms = 2000;
        kill_on(service, "ab");
        serve(service, "bc");
        size_t count = rank_at(service, 'c')->snapshot->series_count;
        run_for(service->world, 10 * SECOND);
        assert_int_equal(rank_at(service, 'c')->snapshot->series_count, count);

        site_of(service, 'a')->expire_ms = 2000;
        site_of(service, 'a')->history = (struct tiers){1, {3}, {500}};
        serve(service, "bac");
        assert_int_equal(rank_at(service, 'c')->snapshot->history.grid.tiers.count, 1);
        run_for(service->world, 4 * SECOND);
        assert_int_equal(rank_at(service, 'c')->snapshot->series_count, 0);
        end_exact(service);
    }
}

TEST(a_new_heads_wall_clock_does_not_move_the_clusters)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = timeline_world(seed);
        world->setup.wall_skew_us = (seed % 2 ? 3600 : -3600) * SECOND;
        struct service *service = settled_service(world, "abc");
        int64_t ahead_ms = rank_at(service, 'b')->snapshot->clock_ms - now_us(world) / MS;
        kill_on(service, "ac");
        run_for(world, 20 * SECOND);
        serve(service, "cb");
        ahead_ms -= rank_at(service, 'b')->snapshot->clock_ms - now_us(world) / MS;
        assert_in_range(llabs(ahead_ms), 0, 1100);
        end_exact(service);
    }
}

TEST(a_node_that_restarts_with_no_state_blurs_no_buckets)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = timeline_world(seed);
        world->setup.wall_skew_us = 100 * MS;
        world->setup.history = (struct tiers){1, {30}, {1000}};
        struct service *service = settled_service(world, "abcd");
        kill_on(service, "d");
        serve(service, "abc");
        process_start(site_of(service, 'd'));
        run_under_load(service, 6 * SECOND);
        serve(service, "abcd");
        const struct history *history = &rank_at(service, 'a')->snapshot->history;
        assert_true(history->bucket_count >= 6);
        for (uint32_t i = 0; i < history->bucket_count; i++)
            assert_in_range(history->buckets[i].span.to_ms - history->buckets[i].span.from_ms, 1,
                            1000);
        end_exact(service);
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        SIM_TEST(a_node_acknowledges_before_its_first_job_and_between_jobs),
        SIM_TEST(equal_replicas_are_kept_and_an_older_one_is_reloaded),
        SIM_TEST(a_large_state_is_reloaded_whole_after_a_job_that_ends_halfway),
        SIM_TEST(only_the_time_in_which_a_node_was_down_is_a_gap),
        SIM_TEST(each_long_pause_is_a_gap_once_whether_or_not_it_ends_the_job),
        SIM_TEST(pauses_count_while_a_node_is_late_and_before_its_first_job),
        SIM_TEST(the_time_whose_samples_a_take_over_has_abandoned_is_a_gap),
        SIM_TEST(a_minority_forms_no_job_and_its_samples_are_counted_when_it_returns),
        SIM_TEST(a_node_that_stops_hands_over_its_samples_even_with_no_disk),
        SIM_TEST(a_drain_counts_all_that_was_acknowledged_and_ends_every_node),
        SIM_TEST(a_bad_disk_is_late_within_three_intervals_and_holds_up_nothing),
        SIM_TEST(a_bad_disk_stops_no_start_however_many_there_are),
        SIM_TEST(a_node_that_starts_on_a_full_disk_joins_and_is_late),
        SIM_TEST(a_hung_node_is_late_within_three_intervals_and_is_then_named_as_the_culprit),
        SIM_TEST(a_node_that_is_alone_for_long_keeps_a_small_journal_and_little_in_memory),
        SIM_TEST(little_waits_for_a_keepers_disk_that_hangs_for_long),
        SIM_TEST(a_confirmed_delete_outlives_any_voter_and_takes_no_interval),
        SIM_TEST(a_new_head_keeps_the_settings_and_the_first_host_changes_them),
        SIM_TEST(a_new_heads_wall_clock_does_not_move_the_clusters),
        SIM_TEST(a_node_that_restarts_with_no_state_blurs_no_buckets),
    };
    return SIM_RUN(tests, argv);
}

/* Who the voters are, and what going on without them costs. */
#include "tests/sim/service/timeline.h"

static const struct launch_options take_over = {.flags = TAKE_OVER};

static bool has_note(const struct launch *launch, const char *text)
{
    for (size_t i = 0; i < launch->notes.count; i++)
        if (strstr(launch->notes.at[i], text))
            return true;
    return false;
}

static bool has_taken_over(const struct disk *disk)
{
    Piece__Plan *plan = piece_unpack(disk->plan);
    bool has = plan->settlement->take_overs > 0;
    message_free(plan);
    return has;
}

/* ---- Founding ---- */

TEST(only_the_first_host_founds_a_cluster_and_not_alone)
{
    FOR_SEEDS (seed, 1) {
        struct service *service = service_new(timeline_world(seed), "abcd");
        assert_refused(service, "bcd", 0, "started by the first host, a");
        assert_refused(service, "ad", 0, "a majority of the first three");
        serve(service, "ac");
        assert_string_equal(voters_at(service, 'c'), "a");
        end_exact(service);
    }
}

/* Had c and d settled without a, a and b would go on to found a second cluster. */
TEST(no_host_joins_a_new_cluster_before_the_founders_disk_has_it)
{
    FOR_SEEDS (seed, 10) {
        struct service *service = service_new(timeline_world(seed), "abcd");
        site_of(service, 'a')->host->disk_hung = true;
        for (int tries = 0; tries < 2; tries++) {
            launcher_launch(service, "acd", USUALLY);
            run_for(service->world, 3 * SECOND);
        }
        kill_on(service, "a");
        site_of(service, 'a')->host->disk_hung = false;
        serve(service, "ab");
        serve(service, "abcd");
        end_exact(service);
    }
}

/* ---- Changes ---- */

TEST(one_voter_becomes_three_once_three_hosts_can_launch)
{
    FOR_SEEDS (seed, 10) {
        struct service *service = service_new(timeline_world(seed), "abcd");
        site_of(service, 'b')->can_launch = site_of(service, 'd')->can_launch = false;
        serve(service, "abcd");
        push_and_trim(service, "abcd");
        assert_false(view_at(service, 'a').wants_new_job);
        assert_refused(service, "bcd", 0, "it lacks a");

        serve(service, "abcd");
        process_set_can_launch(site_of(service, 'd'), true);
        run_until(service->world, view_at(service, 'a').wants_new_job);
        serve(service, "abcd");
        assert_string_equal(voters_at(service, 'b'), "acd");
        serve(service, "dc");
        end_exact(service);
    }
}

TEST(the_root_of_a_plain_job_serves_alone_until_the_others_are_upgraded)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = timeline_world(seed);
        assert_true(job_start(world, "aabcd", 0));
        for (int rank = 0; rank < world->job.size; rank++)
            push(rank_of(world, rank));
        run_until(world, clients_are_done(world));
        run_for(world, pick(world, 3 * SECOND));

        struct service *service = service_new(world, "abcd");
        assert_refused(service, "bcd", 0, "it lacks a");
        serve(service, "a");
        push_and_trim(service, "a");
        serve(service, "abcd");
        assert_string_equal(voters_at(service, 'd'), "abc");
        serve(service, "bc");
        end_exact(service);
    }
}

TEST(a_voter_that_is_replaced_no_longer_counts)
{
    FOR_SEEDS (seed, 10) {
        struct service *service = settled_service(timeline_world(seed), "abcd");
        serve_with(service, "abd", (struct launch_options){.replace_voter = 'c'});
        assert_string_equal(voters_at(service, 'a'), "abd");
        push_and_trim(service, "abd");
        assert_refused(service, "ca", 0, "it lacks b, d");
        serve(service, "db");
        end_exact(service);
    }
}

TEST(a_voter_that_is_forgotten_is_replaced)
{
    FOR_SEEDS (seed, 10) {
        struct service *service = settled_service(timeline_world(seed), "abcd");
        site_of(service, 'b')->is_listed = false;
        serve(service, "acd");
        assert_false(view_at(service, 'a').wants_new_job);
        process_forget(site_of(service, 'd')->process, "b");
        run_until(service->world, view_at(service, 'a').wants_new_job);
        serve(service, "acd");
        assert_string_equal(voters_at(service, 'c'), "acd");
        end_exact(service);
    }
}

TEST(a_wiped_voter_has_no_vote_until_the_others_give_it_one)
{
    FOR_SEEDS (seed, 10) {
        struct service *service = settled_service(timeline_world(seed), "abc");
        site_wipe(site_of(service, 'a'));
        assert_refused(service, "ab", 0, "it lacks a, c");
        serve(service, "abc");
        push_and_trim(service, "abc");
        serve(service, "ab");
        end_exact(service);
    }
}

TEST(a_cluster_with_no_disks_outlives_each_of_its_processes)
{
    FOR_SEEDS (seed, 10) {
        struct service *service = settled_service(timeline_world(seed), "ABCD");
        FOR_SITES (site, service) {
            push_and_wait(service, "abcd");
            launcher_check_all(service);
            process_kill(site);
            serve(service, "abcd");
        }
        end_exact(service);
    }
}

/* ---- Take-overs ---- */

TEST(a_take_over_from_a_keeper_that_kept_up_loses_nothing)
{
    FOR_SEEDS (seed, 10) {
        struct service *service = settled_service(timeline_world(seed), "abcd");
        push_and_trim(service, "abcd");
        kill_on(service, "ab");
        assert_refused(service, "cd", 0, "--take-over");
        assert_true(has_note(serve_with(service, "cd", take_over), "took over without a, b"));
        push_and_trim(service, "cd");
        end_exact(service);
    }
}

TEST(a_take_over_from_a_keeper_that_was_away_says_what_it_loses)
{
    FOR_SEEDS (seed, 10) {
        struct service *service = settled_service(timeline_world(seed), "abcd");
        serve(service, "abd");
        push_and_trim(service, "ad");
        kill_on(service, "abd");
        assert_refused(service, "cd", TAKE_OVER, "--take-over --accept-loss");
        const struct launch *launch =
            serve_with(service, "cd", (struct launch_options){.flags = ACCEPT_LOSS});
        assert_true(has_note(launch, "lost: the samples that d took"));

        launch = serve(service, "abcd");
        assert_true(has_note(launch, "lost: the samples that a took"));
        assert_true(has_note(launch, "only the state on a held"));
        assert_int_equal(launcher_check_all(service), 2);
        service_free(service);
    }
}

/* The abandoned voter a stores the other side's state, and dies before it has settled. */
TEST(a_voter_that_has_seen_a_take_over_does_not_go_on_alone)
{
    FOR_SEEDS (seed, 10) {
        struct service *service = settled_service(timeline_world(seed), "ab");
        serve_with(service, "b", take_over);
        const struct disk *disk = site_of(service, 'a')->host->disks[0];
        uint64_t epoch = disk->stored_epoch;
        launcher_launch(service, "ba", USUALLY);
        run_until(service->world, disk->stored_epoch > epoch);
        kill_on(service, "a");
        assert_refused(service, "a", 0, "it lacks b");
        end_exact(service);
    }
}

TEST(a_take_over_that_had_no_epoch_costs_nothing)
{
    FOR_SEEDS (seed, 10) {
        struct service *service = settled_service(timeline_world(seed), "abcd");
        serve(service, "ab");
        push_and_trim(service, "ab");

        /* The second try stores d's old state under a higher generation than a and b have. */
        const struct disk *disk = site_of(service, 'd')->host->disks[0];
        const struct launch *first = launcher_launch(service, "d", take_over);
        run_until(service->world, first->plan);
        launcher_launch(service, "d", take_over);
        run_until(service->world, seed % 2 ? disk->stored_epoch > 0 : has_taken_over(disk));
        kill_on(service, "d");
        end_exact(service);
    }
}

/* ---- Old copies ---- */

static void restore_an_old_copy(struct service *service, char host)
{
    struct site *site = site_of(service, host);
    struct disk *copy = disk_copy(site->host->disks[0]);
    push_and_wait(service, (char[]){host, '\0'});
    launcher_check_all(service);
    site_restore(site, copy);
    disk_free(copy);
}

TEST(an_old_copy_is_barred_and_stops_no_start)
{
    FOR_SEEDS (seed, 12) {
        struct service *service = settled_service(timeline_world(seed), "abcd");
        char host = (char)('a' + seed % 4);
        restore_an_old_copy(service, host);
        serve(service, "abcd");
        assert_true(rank_at(service, host)->store.is_barred);
        end_exact(service);
    }
}

TEST(a_job_whose_only_disk_is_an_old_copy_says_so)
{
    FOR_SEEDS (seed, 10) {
        struct service *service = settled_service(timeline_world(seed), "aB");
        restore_an_old_copy(service, 'a');
        assert_refused(service, "ab", TAKE_OVER, "is an old copy");
        end_exact(service);
    }
}

/* The newest state has no history, and the one before it is as good. */
TEST(a_take_over_prefers_a_whole_state_that_has_only_missed_the_last_epoch)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = timeline_world(seed);
        world->setup.history_bytes = 0;
        struct service *service = settled_service(world, "abcde");
        const struct rank *voter = rank_at(service, 'b'), *other = rank_at(service, 'e');
        push_and_wait(service, "abcde");
        uint64_t epoch = rank_at(service, 'a')->snapshot->epoch;
        run_until(world, rank_at(service, 'a')->snapshot->epoch > epoch);
        service_partition(service, "b");
        run_until(world, other->snapshot->epoch > epoch);
        assert_true(other->snapshot->is_trimmed && voter->snapshot->epoch == epoch);
        kill_on(service, "ac");
        run_until(world, node_can_join(voter->node));
        service_heal(service);

        serve_with(service, "ebd", (struct launch_options){.flags = TAKE_OVER});
        const struct history *history = &other->snapshot->history;
        assert_true(history->bucket_count > 0);
        assert_int_equal(history_held_from_ms(history), history->grid.from_ms);
        end_exact(service);
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        SIM_TEST(only_the_first_host_founds_a_cluster_and_not_alone),
        SIM_TEST(no_host_joins_a_new_cluster_before_the_founders_disk_has_it),
        SIM_TEST(one_voter_becomes_three_once_three_hosts_can_launch),
        SIM_TEST(the_root_of_a_plain_job_serves_alone_until_the_others_are_upgraded),
        SIM_TEST(a_voter_that_is_replaced_no_longer_counts),
        SIM_TEST(a_voter_that_is_forgotten_is_replaced),
        SIM_TEST(a_wiped_voter_has_no_vote_until_the_others_give_it_one),
        SIM_TEST(a_cluster_with_no_disks_outlives_each_of_its_processes),
        SIM_TEST(a_take_over_from_a_keeper_that_kept_up_loses_nothing),
        SIM_TEST(a_take_over_from_a_keeper_that_was_away_says_what_it_loses),
        SIM_TEST(a_voter_that_has_seen_a_take_over_does_not_go_on_alone),
        SIM_TEST(a_take_over_that_had_no_epoch_costs_nothing),
        SIM_TEST(an_old_copy_is_barred_and_stops_no_start),
        SIM_TEST(a_job_whose_only_disk_is_an_old_copy_says_so),
        SIM_TEST(a_take_over_prefers_a_whole_state_that_has_only_missed_the_last_epoch),
    };
    return SIM_RUN(tests, argv);
}

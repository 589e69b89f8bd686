/* What each failure costs, and what the operator is told. */
#include "tests/sim/scenario.h"

/* Each rank has had a batch counted, and has trimmed it from its journal. */
static struct world *settled_world(uint64_t seed, const char *layout)
{
    struct world *world = world_new(seed);
    assert_true(job_start(world, layout, 0));
    push_everywhere(world);
    check_everywhere(world);
    run_until(world, longest_journal(world) == 0);
    return world;
}

static void push_and_wait(struct world *world, int rank)
{
    push(rank_of(world, rank));
    run_until(world, clients_are_done(world));
}

/* A rank's trims reach its disk with its next commit. */
static void push_and_trim(struct world *world, int rank)
{
    push_and_wait(world, rank);
    fresh(world, 0);
    run_until(world, longest_journal(world) == 0);
    push_and_wait(world, rank);
}

#define assert_refuses(world, layout, flags, reason)                                               \
    do {                                                                                           \
        assert_false(job_start(world, layout, flags));                                             \
        assert_contains((world)->job.note, reason);                                                \
    } while (0)

TEST(from_8_ranks_to_3_to_5)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = settled_world(seed, "aaaabbbb");
        rank_stop(rank_of(world, 0));
        for (int rank = 1; rank < 8; rank++)
            push_and_wait(world, rank);

        assert_true(job_start(world, "aab", 0));
        assert_int_equal(REACHED(world, ADOPTED_JOURNAL), 5);
        ledger_check_all(world, rank_of(world, 2)->snapshot);

        assert_true(job_start(world, "bbbac", 0));
        push_everywhere(world);
        check_everywhere(world);
        world_free(world);
    }
}

TEST(what_only_an_absent_journal_has_is_counted_when_it_returns)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = settled_world(seed, "abcd");
        rank_stop(rank_of(world, 0));
        push_and_wait(world, 3);

        assert_true(job_start(world, "abc", 0));
        assert_int_equal(ledger_counted(world), 4);
        assert_true(job_start(world, "dabc", 0));
        assert_int_equal(ledger_counted(world), 5);
        world_free(world);
    }
}

TEST(going_on_without_the_root_is_the_operators_decision)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = settled_world(seed, "abcd");
        assert_refuses(world, "bcd", 0, "--take-over to go on from the keeper");
        assert_true(job_start(world, "dc", TAKE_OVER));
        push_and_trim(world, 0);

        assert_true(job_start(world, "abcd", 0));
        check_everywhere(world);
        world_free(world);
    }
}

TEST(going_on_without_any_keeper_says_what_is_lost)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = settled_world(seed, "abcd");
        rank_stop(rank_of(world, 0));
        push_and_wait(world, 3);

        assert_refuses(world, "d", 0, "--take-over --accept-loss");
        assert_refuses(world, "d", TAKE_OVER, "--take-over --accept-loss");
        assert_true(job_start(world, "d", ACCEPT_LOSS));
        assert_contains(world->job.note, "lost: the samples that d took in its deltas 1 to 1");
        assert_int_equal(ledger_counted(world), 1);
        world_free(world);
    }
}

TEST(the_checkpoint_of_an_unfinished_start_elsewhere_makes_no_keeper)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = world_new(seed);
        job_launch(world, "x", 0);
        run_until(world, world->job.checkpointed == 1);
        assert_true(job_start(world, "abcd", 0));
        push_and_trim(world, 0);

        assert_refuses(world, "dx", TAKE_OVER, "no keeper's store is in this job");
        world_free(world);
    }
}

TEST(a_wiped_keeper_costs_nothing_that_an_epoch_had)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = settled_world(seed, "abcD");
        host_wipe(world, HOST(world, 'b'), 0);
        assert_true(job_start(world, "abcD", 0));
        host_wipe(world, HOST(world, 'a'), 0);
        assert_refuses(world, "abcD", 0, "the store of the last root, a, is not in this job");
        assert_true(job_start(world, "abcD", TAKE_OVER));
        check_everywhere(world);
        world_free(world);
    }
}

TEST(an_old_copy_of_one_store_is_refused)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = settled_world(seed, "abcd");
        struct disk *copy = disk_copy(HOST(world, 'd')->disks[0]);
        push_and_trim(world, 3);
        check_everywhere(world);

        host_restore(world, HOST(world, 'd'), 0, copy);
        assert_refuses(world, "abcd", 0, "d refuses to join: its store d is an old copy");
        host_wipe(world, HOST(world, 'd'), 0);
        assert_true(job_start(world, "abcd", 0));
        check_everywhere(world);
        disk_free(copy);
        world_free(world);
    }
}

/* The copy takes as many deltas as the cluster has counted, so only their process tells it. */
TEST(a_copy_that_went_on_elsewhere_is_refused_even_if_its_node_was_forgotten)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = settled_world(seed, "abcd");
        struct disk *old_d = disk_copy(HOST(world, 'd')->disks[0]);
        struct disk *old_c = disk_copy(HOST(world, 'c')->disks[0]);
        push_and_trim(world, 3);
        assert_true(job_start(world, "abc", 0));
        assert_int_equal(forget(world, 0, "d").count, 1);
        for (int start = 0; start < 2; start++)
            assert_true(job_start(world, "abc", 0));

        host_restore(world, HOST(world, 'c'), 0, old_c);
        host_restore(world, HOST(world, 'd'), 0, old_d);
        assert_true(job_start(world, "cd", ACCEPT_LOSS));
        push_and_trim(world, 1);
        assert_refuses(world, "abd", 0, "d refuses to join");
        disk_free(old_c);
        disk_free(old_d);
        world_free(world);
    }
}

TEST(a_copy_of_every_store_brings_back_its_day)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = settled_world(seed, "abcd");
        struct disk *copies[4];
        for (size_t i = 0; i < 4; i++)
            copies[i] = disk_copy(world_host(world, i)->disks[0]);
        assert_true(job_start(world, "abcd", 0));
        push_and_trim(world, 3);

        for (size_t i = 0; i < 4; i++) {
            host_restore(world, world_host(world, i), 0, copies[i]);
            disk_free(copies[i]);
        }
        assert_true(job_start(world, "abcd", 0));
        assert_int_equal(ledger_counted(world), 4);
        world_free(world);
    }
}

TEST(stores_that_do_not_belong_together_are_refused_untouched)
{
    FOR_SEEDS (seed, 1) {
        struct world *world = settled_world(seed, "ab");
        assert_true(job_start(world, "x", 0));
        HOST(world, 'c')->disks[0] = disk_copy(HOST(world, 'b')->disks[0]);

        uint64_t writes = REACHED(world, WRITE);
        assert_refuses(world, "abx", 0, "x refuses to join: its store x is another cluster's");
        assert_refuses(world, "abc", 0, "copies of one store");
        assert_refuses(world, "Ab", 0, "the root (a) needs --state-dir too");
        assert_int_equal(REACHED(world, WRITE), writes);
        world_free(world);
    }
}

/* The old root comes up cut off from the others, and starts alone more often than they have. */
TEST(idle_starts_of_a_replaced_root_do_not_outrank_the_cluster)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = settled_world(seed, "abc");
        assert_true(job_start(world, "bc", TAKE_OVER));
        push_and_trim(world, 0);
        for (int i = 0; i < 3; i++)
            assert_true(job_start(world, "a", 0));

        assert_refuses(world, "abc", 0, "two parts, kept by a and by b");
        assert_true(job_start(world, "abc", ACCEPT_LOSS));
        assert_contains(world->job.note, "going on from b");
        check_everywhere(world);
        world_free(world);
    }
}

TEST(a_failing_disk_stops_its_acknowledgements_and_nothing_else)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = settled_world(seed, "abcd");
        HOST(world, 'b')->disk_failing = true;
        push(rank_of(world, 1));
        for (int i = 0; i < 20; i++) {
            push(rank_of(world, 3));
            run_for(world, world->setup.interval_us);
        }
        fresh(world, 1);
        assert_int_equal(ledger_open_batches(world), 1);
        assert_int_equal(ledger_counted(world), 4 + 20);
        assert_int_equal(longest_journal(world), 20); /* b is a keeper, and lacks them */

        HOST(world, 'b')->disk_failing = false;
        check_everywhere(world);
        run_until(world, longest_journal(world) == 0);
        assert_int_equal(REACHED(world, CAUGHT_UP), 1);
        assert_true(job_start(world, "b", TAKE_OVER));
        check_everywhere(world);
        world_free(world);
    }
}

TEST(a_failing_disk_on_the_root_holds_the_rounds_and_is_no_stall)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = settled_world(seed, "abcd");
        HOST(world, 'a')->disk_failing = true;
        push_and_wait(world, 3);
        run_for(world, 3 * world->setup.stall_timeout_us);
        assert_int_equal(ledger_counted(world), 4);

        HOST(world, 'a')->disk_failing = false;
        check_everywhere(world);
        world_free(world);
    }
}

TEST(journals_and_logs_stay_small_under_steady_load)
{
    FOR_SEEDS (seed, 2) {
        struct world *world = world_new(seed);
        world->setup.receipts = false;
        assert_true(job_start(world, "aabcd", 0));
        for (int round = 0; round < 1000; round++) {
            push_everywhere(world);
            run_for(world, world->setup.interval_us);
            FOR_DISKS (disk, world) {
                assert_in_range(disk->journal.count, 0, 10);
                assert_in_range(disk->log.count, 0, 16 * (2 + disk->given_up));
            }
        }
        check_everywhere(world);
        world_free(world);
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        SIM_TEST(from_8_ranks_to_3_to_5),
        SIM_TEST(what_only_an_absent_journal_has_is_counted_when_it_returns),
        SIM_TEST(going_on_without_the_root_is_the_operators_decision),
        SIM_TEST(going_on_without_any_keeper_says_what_is_lost),
        SIM_TEST(the_checkpoint_of_an_unfinished_start_elsewhere_makes_no_keeper),
        SIM_TEST(a_wiped_keeper_costs_nothing_that_an_epoch_had),
        SIM_TEST(an_old_copy_of_one_store_is_refused),
        SIM_TEST(a_copy_that_went_on_elsewhere_is_refused_even_if_its_node_was_forgotten),
        SIM_TEST(a_copy_of_every_store_brings_back_its_day),
        SIM_TEST(stores_that_do_not_belong_together_are_refused_untouched),
        SIM_TEST(idle_starts_of_a_replaced_root_do_not_outrank_the_cluster),
        SIM_TEST(a_failing_disk_stops_its_acknowledgements_and_nothing_else),
        SIM_TEST(a_failing_disk_on_the_root_holds_the_rounds_and_is_no_stall),
        SIM_TEST(journals_and_logs_stay_small_under_steady_load),
    };
    return SIM_RUN(tests, argv);
}

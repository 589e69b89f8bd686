/* A running job: totals, steps, fresh queries, stalls, drains and commands. */
#include <stdio.h>

#include "tests/sim/scenario.h"

static void run_size(uint64_t seed, int size, bool durable)
{
    struct world *world = world_new(seed);
    world->setup.receipts = false;
    job_launch_many(world, size, durable);
    assert_true(job_await(world));
    for (int wave = 0; wave < 2; wave++) {
        push_everywhere(world);
        run_for(world, world->setup.interval_us / 2);
    }
    check_everywhere(world);

    unsigned lg = 0;
    while (1 << lg < size)
        lg++;
    assert_in_range(world->job.most_steps, size == 1 << lg ? 2 * lg : lg, 2 * lg);
    assert_int_equal(rank_of(world, size - 1)->snapshot->nodes_reporting, size);
    world_free(world);
}

TEST(every_size_to_130_is_exact_in_two_lg_p_steps)
{
    FOR_SEEDS (seed, 1)
        for (int size = 1; size <= 130; size++)
            run_size(seed, size, size % 2);
}

TEST(so_are_1000_and_4096_ranks)
{
    FOR_SEEDS (seed, 1) {
        run_size(seed, 1000, true);
        run_size(seed, 4096, false);
    }
}

TEST(a_delta_of_many_pieces_arrives_whole)
{
    FOR_SEEDS (seed, 1) {
        struct world *world = world_new(seed);
        world->setup.series = 3 * PIECE_TARGET_BYTES / sizeof(struct moments);
        world->setup.batch_samples = 4 * world->setup.series;
        assert_true(job_start(world, "abcd", 0));
        for (int wave = 0; wave < 2; wave++) { /* by key, and then by id */
            push_everywhere(world);
            check_everywhere(world);
        }
        assert_true(job_start(world, "dcba", 0));
        assert_true(HOST(world, 'd')->disks[0]->checkpoint.count > 3);
        check_everywhere(world);
        world_free(world);
    }
}

TEST(a_fresh_query_has_all_that_was_acknowledged_anywhere)
{
    FOR_SEEDS (seed, 40) {
        struct world *world = world_new(seed);
        world->setup.interval_us = seed % 2 ? 10 * MS : 300 * MS;
        job_launch_many(world, 2 + (int)pick(world, 15), seed % 3);
        assert_true(job_await(world));
        for (int i = 0; i < 50; i++) {
            push(rank_of(world, any_rank(world)));
            run_for(world, pick(world, 10 * MS));
            rank_ask_fresh(rank_of(world, any_rank(world)));
        }
        run_until(world, REACHED(world, FRESH_ANSWER) == 50);
        world_free(world);
    }
}

TEST(no_request_waits_for_the_interval)
{
    FOR_SEEDS (seed, 40) {
        struct world *world = world_new(seed);
        world->setup.interval_us = 60 * SECOND;
        job_launch_many(world, 2 + (int)pick(world, 15), false);
        assert_true(job_await(world));
        for (int i = 0; i < 20; i++) {
            if (one_in(world, 2))
                fresh(world, any_rank(world));
            else
                forget(world, any_rank(world), "nobody");
            rank_ask_fresh(rank_of(world, any_rank(world)));
            run_for(world, pick(world, 10 * MS));
        }
        job_drain(world, any_rank(world));
        run_until(world, world->job.finished == world->job.size);
        assert_in_range(now_us(world), 0, 10 * SECOND);
        world_free(world);
    }
}

TEST(heartbeats_keep_the_interval_and_write_nothing)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = world_new(seed);
        assert_true(job_start(world, "aabcdE", 0));
        push_everywhere(world);
        run_for(world, SECOND);

        uint64_t writes = REACHED(world, WRITE), epochs = REACHED(world, EPOCH);
        run_for(world, 100 * world->setup.interval_us);
        assert_int_equal(REACHED(world, WRITE), writes);
        assert_in_range(REACHED(world, EPOCH) - epochs, 99, 101);
        world_free(world);
    }
}

TEST(with_a_rank_stopped_the_others_acknowledge_and_then_all_is_counted)
{
    FOR_SEEDS (seed, 40) {
        struct world *world = world_new(seed);
        assert_true(job_start(world, "aabbccdde", 0));
        push_everywhere(world);
        run_until(world, clients_are_done(world));
        run_for(world, pick(world, 100 * MS));

        int stopped = any_rank(world), other = (stopped + 1) % world->job.size;
        rank_stop(rank_of(world, stopped));
        run_for(world, SECOND / 2);
        uint64_t epoch = rank_of(world, other)->snapshot->epoch;
        push_everywhere(world);
        run_for(world, 2 * SECOND);
        assert_int_equal(ledger_open_batches(world), 1);
        assert_int_equal(rank_of(world, other)->snapshot->epoch, epoch);

        rank_continue(rank_of(world, stopped));
        check_everywhere(world);
        assert_int_equal(world->job.stalls, 0);
        world_free(world);
    }
}

TEST(a_job_that_is_suspended_whole_goes_on)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = world_new(seed);
        assert_true(job_start(world, "abcde", 0));
        push_everywhere(world);
        for (int rank = 0; rank < world->job.size; rank++)
            rank_stop(rank_of(world, rank));
        run_for(world, 10 * world->setup.stall_timeout_us);
        for (int rank = 0; rank < world->job.size; rank++) {
            rank_continue(rank_of(world, rank));
            run_for(world, 100 * MS);
        }
        check_everywhere(world);
        assert_int_equal(world->job.stalls, 0);
        world_free(world);
    }
}

TEST(a_stall_names_the_silent_rank_and_no_other)
{
    FOR_SEEDS (seed, 100) {
        struct world *world = world_new(seed);
        job_launch_many(world, 2 + (int)pick(world, 30), true);
        run_for(world, pick(world, 200 * MS)); /* so that some are still recovering */
        int silent = any_rank(world);
        rank_stop(rank_of(world, silent));
        int64_t stopped_us = now_us(world), timeout_us = world->setup.stall_timeout_us;

        run_until(world, world->job.stalls > 0);
        assert_in_range(now_us(world) - stopped_us, timeout_us * 3 / 4, timeout_us + 100 * MS);
        char name[NAME_SIZE];
        snprintf(name, sizeof name, "rank %d (", silent);
        /* Even if mpirun takes its time over the others. */
        for (int64_t until_us = now_us(world) + timeout_us / 2; world_step(world, until_us);)
            assert_contains(world->job.note, name);
        world_free(world);
    }
}

TEST(a_slow_round_is_no_stall)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = world_new(seed);
        job_launch_many(world, 32, true);
        assert_true(job_await(world));
        world->setup.network_us = world->setup.stall_timeout_us / 2;
        HOST(world, 'a')->disk_lag_us = 2 * world->setup.stall_timeout_us;
        push_everywhere(world);
        run_until(world, rank_of(world, 31)->snapshot->round_us > world->setup.stall_timeout_us);
        check_everywhere(world);
        assert_int_equal(world->job.stalls, 0);
        world_free(world);
    }
}

TEST(a_long_recovery_is_no_stall)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = world_new(seed);
        assert_true(job_start(world, "abcde", 0));
        push_everywhere(world);
        run_until(world, clients_are_done(world));

        world_host(world, pick(world, 5))->disk_lag_us = 3 * world->setup.stall_timeout_us;
        assert_true(job_start(world, "abcde", 0));
        assert_true(now_us(world) > 9 * world->setup.stall_timeout_us);
        assert_int_equal(world->job.stalls, 0);
        ledger_check_all(world, rank_of(world, 4)->snapshot);
        world_free(world);
    }
}

TEST(a_drain_counts_all_that_was_taken_and_ends_every_rank)
{
    FOR_SEEDS (seed, 100) {
        struct world *world = world_new(seed);
        job_launch_many(world, 1 + (int)pick(world, 12), seed % 2);
        int64_t drain_us = pick(world, 150 * MS);
        for (bool told = false; world->job.finished < world->job.size;) {
            push(rank_of(world, any_rank(world)));
            run_for(world, 3 * MS);
            if (!told && (told = now_us(world) >= drain_us))
                job_drain(world, any_rank(world));
            assert_in_range(now_us(world), 0, 2 * SECOND);
        }
        assert_false(world->job.refused);
        assert_int_equal(ledger_counted(world), ledger_acknowledgements(world));
        for (int i = 0; i < world->job.size; i++) {
            const struct rank *rank = rank_of(world, i);
            assert_int_equal(rank->snapshot->epoch, rank_of(world, 0)->snapshot->epoch);
            assert_int_equal(rank->workers[0].intake.changed.count, 0);
            assert_int_equal(rank->workers[1].intake.changed.count, 0);
            assert_int_equal(rank->store.seals.count, 0);
        }
        world_free(world);
    }
}

TEST(a_forgotten_node_is_not_expected_and_is_counted_once_if_it_returns)
{
    FOR_SEEDS (seed, 10) {
        struct world *world = world_new(seed);
        assert_true(job_start(world, "abcd", 0));
        push_everywhere(world);
        check_everywhere(world);
        push(rank_of(world, 3));
        run_until(world, clients_are_done(world));

        assert_true(job_start(world, "abc", 0));
        assert_int_equal(fresh(world, 1)->nodes_reporting, 3);
        assert_int_equal(fresh(world, 1)->nodes_expected, 4);
        assert_int_equal(forget(world, 2, "b").reason, REASON(BAD_REQUEST));
        assert_int_equal(forget(world, 0, "x").reason, REASON(NOT_FOUND));
        assert_int_equal(forget(world, 2, "d").count, 1);
        assert_int_equal(rank_of(world, 2)->snapshot->nodes_expected, 3);

        assert_true(job_start(world, "abc", 0));
        assert_int_equal(fresh(world, 1)->nodes_expected, 3);
        assert_true(job_start(world, "abcd", 0));
        assert_int_equal(fresh(world, 1)->nodes_expected, 4);
        check_everywhere(world);
        world_free(world);
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        SIM_TEST(every_size_to_130_is_exact_in_two_lg_p_steps),
        SIM_TEST(so_are_1000_and_4096_ranks),
        SIM_TEST(a_delta_of_many_pieces_arrives_whole),
        SIM_TEST(a_fresh_query_has_all_that_was_acknowledged_anywhere),
        SIM_TEST(no_request_waits_for_the_interval),
        SIM_TEST(heartbeats_keep_the_interval_and_write_nothing),
        SIM_TEST(with_a_rank_stopped_the_others_acknowledge_and_then_all_is_counted),
        SIM_TEST(a_job_that_is_suspended_whole_goes_on),
        SIM_TEST(a_stall_names_the_silent_rank_and_no_other),
        SIM_TEST(a_slow_round_is_no_stall),
        SIM_TEST(a_long_recovery_is_no_stall),
        SIM_TEST(a_drain_counts_all_that_was_taken_and_ends_every_rank),
        SIM_TEST(a_forgotten_node_is_not_expected_and_is_counted_once_if_it_returns),
    };
    return SIM_RUN(tests, argv);
}

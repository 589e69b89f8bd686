/* The cluster's clock, windows and expiry, while the wall clock steps and jobs end. */
#include "tests/sim/scenario.h"
#include "tests/unit/windows.h"

static struct world *start_with_a_batch(int64_t expire_ms)
{
    struct world *world = world_new(1);
    world->setup.history = (struct tiers){2, {10, 6}, {1000, 10000}};
    world->setup.expire_ms = expire_ms;
    assert_true(job_start(world, "abc", 0));
    push(rank_of(world, 1));
    check_everywhere(world);
    return world;
}

static const struct snapshot *newest(struct world *world)
{
    return fresh(world, 2);
}

/* Reads the series with id 0. Any would do, since there is only one batch. */
static bool window_has_samples(struct world *world, int64_t length_ms)
{
    struct window window = window_of_last(newest(world), length_ms);
    struct moments moments = window_read(&window, 0);
    return !moments_are_empty(&moments);
}

static void assert_wall_time(struct world *world)
{
    int64_t unix_ms = newest(world)->unix_ms;
    assert_true(llabs(world->wall_offset_ms + now_us(world) / MS - unix_ms) < 500);
}

TEST(a_step_of_the_wall_clock_moves_the_stated_times_and_no_sample)
{
    for (int64_t step_ms = -HOUR_MS; step_ms <= HOUR_MS; step_ms += 2 * HOUR_MS) {
        struct world *world = start_with_a_batch(60000);
        world->wall_offset_ms += step_ms;
        assert_wall_time(world);
        assert_true(window_has_samples(world, 5000));

        /* Nor does the next start take the step for time down. */
        assert_true(job_start(world, "abc", 0));
        assert_wall_time(world);
        assert_true(window_has_samples(world, 5000));
        run_for(world, 7 * SECOND);
        assert_false(window_has_samples(world, 5000));
        assert_true(window_has_samples(world, 30000));
        world_free(world);
    }
}

TEST(time_down_ages_the_history_and_a_wall_clock_set_back_does_not)
{
    struct world *world = start_with_a_batch(0);
    job_kill(world);
    world->wall_offset_ms -= HOUR_MS;
    assert_true(job_start(world, "abc", 0));
    assert_wall_time(world);
    assert_true(window_has_samples(world, 5000));

    job_kill(world);
    run_for(world, 20 * SECOND);
    assert_true(job_start(world, "abc", 0));
    assert_false(window_has_samples(world, 10000));
    assert_true(window_has_samples(world, 30000));
    world_free(world);
}

TEST(after_a_long_time_down_senders_have_a_minute_to_come_back)
{
    struct world *world = start_with_a_batch(HOUR_MS);
    size_t count = newest(world)->series_count;
    job_kill(world);
    world->wall_offset_ms += 2 * HOUR_MS;
    assert_true(job_start(world, "abc", 0));
    run_for(world, 59 * SECOND);
    assert_int_equal(newest(world)->series_count, count);
    run_for(world, 2 * SECOND);
    assert_int_equal(newest(world)->series_count, 0);

    assert_true(job_start(world, "abc", 0));
    assert_int_equal(newest(world)->series_count, 0);
    world_free(world);
}

static size_t journal_records(const struct disk *disk)
{
    size_t records = 0;
    for (size_t i = 0; i < disk->journal.count; i++)
        records += disk->journal.at[i].count > 0;
    return records;
}

/* The chronicle checks the bucket of each batch, and each series' last, at every epoch. */
TEST(samples_keep_their_time_through_stuck_rounds_a_crash_and_an_absence)
{
    FOR_SEEDS (seed, 20) {
        struct world *world = world_new(seed);
        world->setup.history = (struct tiers){3, {5, 4, 6}, {200, 1000, 4000}};
        world->setup.wall_skew_us = 0;
        world->setup.series = 40;
        world->setup.omits_sketches = seed % 2;
        world->setup.batch_samples = 400;
        assert_true(job_start(world, "abc", 0));
        HOST(world, 'a')->disk_failing = true;
        size_t most_records = 0;
        for (int step = 0; step < 300; step++) {
            push(rank_of(world, 1 + step % 2));
            run_for(world, 50 * MS);
            most_records = size_max(most_records, journal_records(HOST(world, 'c')->disks[0]));
        }
        run_until(world, clients_are_done(world));
        /* That is of 150 commits. With sketches, the bound is on bytes, and the service tests it.
         */
        if (world->setup.omits_sketches)
            assert_in_range(most_records, 2, 30);
        job_kill(world);
        HOST(world, 'a')->disk_failing = false;

        assert_true(job_start(world, "ab", 0));
        push(rank_of(world, 1));
        run_for(world, 2 * SECOND);
        assert_true(job_start(world, "abc", 0));
        check_everywhere(world);
        assert_int_equal(REACHED(world, MERGE_REPLAYED), 2);
        assert_true(REACHED(world, LATE_BUCKET) > 100); /* of the 150 that were away */
        world_free(world);
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        SIM_TEST(a_step_of_the_wall_clock_moves_the_stated_times_and_no_sample),
        SIM_TEST(time_down_ages_the_history_and_a_wall_clock_set_back_does_not),
        SIM_TEST(after_a_long_time_down_senders_have_a_minute_to_come_back),
        SIM_TEST(samples_keep_their_time_through_stuck_rounds_a_crash_and_an_absence),
    };
    return SIM_RUN(tests, argv);
}

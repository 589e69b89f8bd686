/* A disk that is full or failing. */
#include "tests/unit/store/rig.h"

TEST(a_full_disk_holds_seals_and_passes_barriers_until_there_is_space)
{
    rig_open();
    rig_commit(rig_seal(1, 1, 7, 1));
    disk.full = true;
    store_commit(rig.store, rig_seal(1000, 2, 7, 2));
    rig_barrier();
    store_commit(rig.store, rig_seal(0, 0, 0, 0));
    store_commit(rig.store, rig_seal(1, 3, 7, 3));
    rig_barrier();
    assert_int_equal(rig.committed, 1);
    struct store_status status = rig_status();
    assert_true(status.failing);
    assert_contains(status.error.text, "/state/ash: database or disk is full");

    disk.full = false;
    await(rig.committed == 4 && !rig_status().failing);
    assert_int_equal(rig.last_number, 3);
    rig_crash();
    assert_double_is(rig_replay(0, 0).sum, 2004);
    assert_int_equal(rig.streams.at[0].batch, 3);
}

TEST(a_commit_whose_sync_failed_is_counted_once)
{
    rig_open();
    rig_commit(rig_seal(1, 1, 7, 1));
    disk.sync_fails = true;
    store_commit(rig.store, rig_seal(1, 10, 7, 2));
    rig_barrier();
    assert_contains(rig_status().error.text, "Input/output error");
    disk.sync_fails = false;
    await(rig.committed == 2);
    rig_crash();
    assert_double_is(rig_replay(0, 0).sum, 11);
}

TEST(a_commit_whose_sync_failed_survives_a_crash_with_its_mark)
{
    rig_open();
    rig_commit(rig_seal(1, 1, 7, 1));
    disk.sync_fails = true;
    store_commit(rig.store, rig_seal(1, 10, 7, 2));
    rig_crash();
    assert_int_equal(rig.committed, 1);
    assert_int_equal(rig.abandoned, 1);
    assert_int_equal(rig.streams.at[0].batch, 2);
    assert_int_equal(rig_report(0)->last, 2);
    assert_double_is(rig_replay(0, 0).sum, 11);
}

TEST(a_trim_frees_space_for_commits)
{
    rig_open();
    for (int i = 0; i < 12; i++)
        rig_commit(rig_seal(10000, 1, 0, 0));
    rig_do((struct work){WORK_RECORD, .generation = 0});
    disk.full = true;
    uint64_t given = 12;
    for (; !rig_status().failing; given++) {
        store_commit(rig.store, rig_seal(10000, 1, 0, 0));
        rig_barrier();
    }
    store_work(rig.store, (struct work){WORK_TRIM, .delta = rig.committed});
    await(rig.committed == given);
    rig_crash();
    assert_int_equal(rig_replay(0, given - 1).series, 10000);
}

TEST(ordered_work_waits_for_space_and_a_compaction_is_given_up)
{
    rig_open();
    struct snapshot *old = rig_snapshot(3, 5), *large = rig_snapshot(5, 50000);
    rig_do((struct work){WORK_CHECKPOINT, .snapshot = snapshot_hold(old)});
    disk.full = true;
    rig_do((struct work){WORK_COMPACT, .snapshot = snapshot_hold(large)});
    assert_int_equal(rig.compacted, 1);
    rig_crash();
    assert_int_equal(rig_load(0, old), 0);

    unsigned stored = rig.stored;
    disk.full = true;
    store_work(rig.store, (struct work){WORK_CHECKPOINT, .snapshot = snapshot_hold(large)});
    store_work(rig.store, rig_log(6, NULL));
    await(rig_status().failing);
    assert_int_equal(rig.stored, stored);
    disk.full = false;
    await(rig.stored == stored + 2);
    rig_crash();
    assert_int_equal(rig_load(0, large), 2);
    snapshot_release(old);
    snapshot_release(large);
}

TEST(a_store_that_is_deleted_acknowledges_nothing)
{
    rig_open();
    shell("mv state/ash away");
    store_commit(rig.store, rig_seal(1, 1, 0, 0));
    rig_barrier();
    assert_int_equal(rig.committed, 0);
    assert_contains(rig_status().error.text, "moved, deleted or replaced");
    shell("mv away state/ash");
    await(rig.committed == 1);
}

TEST(a_crash_after_a_fault_at_any_write_keeps_deltas_and_marks_together)
{
    int step = 0;
    for (bool failed = true; failed;) {
        rig_open();
        rig_commit(rig_seal(200, 1, 7, 1));
        disk.fault_in = ++step;
        store_commit(rig.store, rig_seal(200, 1, 7, 2));
        rig_hold();
        failed = rig_status().failing;
        rig_crash();
        assert_in_range(rig.streams.at[0].batch, failed ? 1 : 2, 2);
        assert_int_equal(rig_replay(0, 0).series, 200 * rig.streams.at[0].batch);
        rig_close();
        shell("rm -r state");
    }
    assert_true(step > 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_full_disk_holds_seals_and_passes_barriers_until_there_is_space),
        RIG_TEST(a_commit_whose_sync_failed_is_counted_once),
        RIG_TEST(a_commit_whose_sync_failed_survives_a_crash_with_its_mark),
        RIG_TEST(a_trim_frees_space_for_commits),
        RIG_TEST(ordered_work_waits_for_space_and_a_compaction_is_given_up),
        RIG_TEST(a_store_that_is_deleted_acknowledges_nothing),
        RIG_TEST(a_crash_after_a_fault_at_any_write_keeps_deltas_and_marks_together),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

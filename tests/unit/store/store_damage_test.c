/* Commits that the files have lost are never missed in silence, and a sound store is not blamed. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/unit/store/rig.h"

#define WAL OWN_FILE "-wal"
#define MARK "state/ash/commit-mark"
#define COMMITS 6

/* Leaves in `killed` what a SIGKILL would. Each commit has 100 samples of 1. */
static void commit_and_kill(bool empties_wal)
{
    rig_open();
    for (uint64_t batch = 1; batch <= COMMITS; batch++) {
        if (empties_wal && batch == COMMITS - 1)
            rig_do((struct work){WORK_RECORD, .generation = 0});
        rig_commit(rig_seal(100, 1, 7, batch));
    }
    rig_kill();
    shell("rm -rf killed && mv state killed");
}

static void restore(void)
{
    shell("rm -rf state && cp -r killed state");
}

static void assert_whole_and_close(void)
{
    assert_double_is(rig_replay(0, 0).sum, 100 * COMMITS);
    assert_int_equal(rig.streams.at[0].batch, COMMITS);
    rig_close();
}

/* Returns whether the store was refused. */
static bool assert_whole_or_refused_untouched(void)
{
    shell("rm -rf before && cp -r state before");
    if (rig_try_open()) {
        assert_whole_and_close();
        return false;
    }
    assert_contains(rig.error.text, "/state/ash is damaged");
    shell("diff -r state before");
    return true;
}

static void flip_bit(const char *path, uint64_t *seed)
{
    off_t at = random_below(seed, (uint32_t)rig_bytes(path));
    int file = open(path, O_RDWR);
    uint8_t byte;
    assert_int_equal(pread(file, &byte, 1, at), 1);
    byte ^= (uint8_t)(1 << random_below(seed, 8));
    assert_int_equal(pwrite(file, &byte, 1, at), 1);
    close(file);
}

TEST(a_flipped_bit_or_a_cut_in_the_log_is_refused_or_loses_nothing)
{
    uint64_t seed = 1;
    for (int empties_wal = 0; empties_wal <= 1; empties_wal++) {
        commit_and_kill(empties_wal);
        unsigned refused = 0;
        for (int i = 0; i < 40; i++) {
            restore();
            if (i % 2)
                flip_bit(WAL, &seed);
            else
                assert_int_equal(truncate(WAL, random_below(&seed, (uint32_t)rig_bytes(WAL))), 0);
            refused += assert_whole_or_refused_untouched();
        }
        /* The end of a log that is being reused holds nothing that counts. */
        assert_in_range(refused, empties_wal ? 5 : 40, empties_wal ? 39 : 40);
        shell("rm -r state");
    }
}

TEST(a_store_that_lost_a_file_after_a_kill_is_refused)
{
    static const char *const cases[][2] = {
        {"rm " WAL, "lacks its newest commits"},
        {": > " WAL, "lacks its newest commits"},
        {"rm " OWN_FILE "*", "store.db is missing"},
        {"rm " WAL " && cp other/ash/store.db " OWN_FILE, "is another store's"},
    };
    commit_and_kill(false);
    shell("mv killed other");
    commit_and_kill(false);
    for (size_t i = 0; i < LENGTH(cases); i++) {
        restore();
        shell(cases[i][0]);
        assert_true(assert_whole_or_refused_untouched());
        assert_contains(rig.error.text, cases[i][1]);
    }
}

TEST(a_lost_epoch_is_refused_in_an_adopted_store_too)
{
    rig.setup.node = "ash-1";
    rig_open();
    rig_do(rig_log(1, "roster"));
    rig_kill();
    shell("rm state/ash-1/store.db-wal");
    rig.setup = (struct store_setup){"state", "main", "ash", "ash", .adopts = true};
    assert_false(rig_try_open());
    assert_contains(rig.error.text, "ash-1 is damaged");
}

/* As after a power cut, which the mark is not synced against. */
TEST(a_mark_that_is_old_torn_or_missing_refuses_nothing_and_is_written_anew)
{
    static const char *const cases[] = {
        "cp old-mark " MARK,
        "rm " MARK,
        ": > " MARK,
        "truncate -s 11 " MARK,
        "printf x | dd of=" MARK " bs=1 seek=14 conv=notrunc status=none",
    };
    rig_open();
    rig_close();
    shell("cp " MARK " old-mark");
    commit_and_kill(false);
    for (size_t i = 0; i < LENGTH(cases); i++) {
        restore();
        shell(cases[i]);
        assert_false(assert_whole_or_refused_untouched());
        shell("diff -r state before");
        rig_open();
        rig_commit(rig_seal(1, 1, 0, 0));
        rig_kill();
        shell("rm " WAL);
        assert_false(rig_try_open());
    }
}

TEST(a_commit_whose_mark_was_not_written_waits_and_is_counted_once)
{
    rig_open();
    rig_commit(rig_seal(1, 1, 7, 1));
    disk.mark_fails = true;
    store_commit(rig.store, rig_seal(1, 10, 7, 2));
    rig_barrier();
    assert_int_equal(rig.committed, 1);
    assert_contains(rig_status().error.text, "commit-mark: Input/output error");
    disk.mark_fails = false;
    await(rig.committed == 2);
    rig_crash();
    assert_double_is(rig_replay(0, 0).sum, 11);
}

TEST(a_file_that_changes_under_a_running_store_stops_acknowledgements)
{
    static const char *const changes[] = {"rm $file", "cp $file new && mv new $file", ": > $file",
                                          "cp old/${file##*/} $file"};
    static const char *const files[] = {WAL, OWN_FILE, MARK};
    for (size_t i = 0; i < LENGTH(changes) * LENGTH(files); i++) {
        const char *file = files[i % LENGTH(files)];
        rig_open();
        rig_commit(rig_seal(1, 1, 7, 1));
        shell("cp -r state/ash old");
        rig_do((struct work){WORK_RECORD, .generation = 0});
        unsigned committed = rig.committed;
        rig_hold();
        assert_int_equal(setenv("file", file, 1), 0);
        shell(changes[i / LENGTH(files)]);
        store_commit(rig.store, rig_seal(1, 1, 7, 2));
        rig_release();
        rig_barrier();
        assert_int_equal(rig.committed, committed);
        assert_contains(rig_status().error.text, strrchr(file, '/') + 1);
        rig_close();
        shell("rm -r state old");
    }
}

TEST(an_idle_store_notices_a_deleted_log_and_saves_what_it_held)
{
    rig_open();
    for (uint64_t batch = 1; batch <= COMMITS; batch++)
        rig_commit(rig_seal(100, 1, 7, batch));
    shell("rm " WAL);
    await(rig_status().failing);
    assert_contains(rig_status().error.text, "store.db-wal was moved, deleted or replaced");
    rig_crash();
    assert_whole_and_close();
}

TEST(a_log_that_was_overwritten_is_not_copied_into_the_main_file)
{
    rig_open();
    rig_commit(rig_seal(100, 1, 7, 1));
    rig_hold();
    shell("cp " OWN_FILE " before && seq 99999 > " WAL);
    rig_release();
    await(rig_status().failing);
    rig_close();
    shell("cmp " OWN_FILE " before");
}

TEST(touching_the_files_of_a_running_store_is_harmless)
{
    rig_open();
    rig_commit(rig_seal(1, 1, 7, 1));
    shell("touch -d tomorrow state/ash/* && chmod 600 state/ash/*");
    rig_commit(rig_seal(1, 1, 7, 2));
    assert_false(rig_status().failing);
}

TEST(one_failed_read_at_any_step_is_called_an_io_error)
{
    /* A store that has the name of one of this host's, and is another host's. */
    rig.setup.host = rig.setup.node = "ash-1";
    rig_open();
    rig_close();
    rig.setup = (struct store_setup){"state", "main", "ash", "ash", .adopts = true};
    commit_and_kill(true);
    restore();
    int step = 0;
    do {
        disk.faults = 0;
        disk.read_fault_in = ++step;
        struct store *store;
        if (store_open(&store, &rig.setup, &rig.error)) {
            assert_int_equal(store_reports(store)->reports[0]->last, COMMITS);
            store_close(store);
        } else {
            assert_contains(rig.error.text, "Input/output error");
            assert_null(strstr(rig.error.text, "damaged"));
        }
    } while (disk.faults > 0);
    disk.read_fault_in = 0;
    assert_true(step > 30);
    shell("diff -r state killed");
}

TEST(a_file_system_without_locks_is_named)
{
    static const int causes[] = {ENOLCK, ENOSYS, EOPNOTSUPP};
    for (int exists = 0; exists <= 1; exists++) {
        for (size_t i = 0; i < LENGTH(causes); i++) {
            disk.lock_error = causes[i];
            assert_false(rig_try_open());
            assert_contains(rig.error.text, "its file system gives no lock");
            assert_contains(rig.error.text, strerror(causes[i]));
        }
        disk.lock_error = 0;
        rig_open();
        rig_close();
    }
}

/* After a failed sync, the last process's commit is only in the kernel's cache, and so would be all
 * that follow it. */
TEST(a_start_after_a_failed_sync_waits_until_the_log_is_written_anew)
{
    rig_open();
    rig_commit(rig_seal(1, 1, 7, 1));
    disk.sync_fails = true;
    store_commit(rig.store, rig_seal(1, 10, 7, 2));
    rig_crash();
    rig_hold();
    disk.fault_in = 1;
    store_work(rig.store, (struct work){WORK_RECORD, .generation = 0});
    rig_hold(); /* it has taken the work */
    rig_hold(); /* and tried it once */
    assert_true(rig_status().failing);
    assert_int_equal(rig.stored, 0);
    rig_release();
    await(rig.stored == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_flipped_bit_or_a_cut_in_the_log_is_refused_or_loses_nothing),
        RIG_TEST(a_store_that_lost_a_file_after_a_kill_is_refused),
        RIG_TEST(a_lost_epoch_is_refused_in_an_adopted_store_too),
        RIG_TEST(a_mark_that_is_old_torn_or_missing_refuses_nothing_and_is_written_anew),
        RIG_TEST(a_commit_whose_mark_was_not_written_waits_and_is_counted_once),
        RIG_TEST(a_file_that_changes_under_a_running_store_stops_acknowledgements),
        RIG_TEST(an_idle_store_notices_a_deleted_log_and_saves_what_it_held),
        RIG_TEST(a_log_that_was_overwritten_is_not_copied_into_the_main_file),
        RIG_TEST(touching_the_files_of_a_running_store_is_harmless),
        RIG_TEST(one_failed_read_at_any_step_is_called_an_io_error),
        RIG_TEST(a_file_system_without_locks_is_named),
        RIG_TEST(a_start_after_a_failed_sync_waits_until_the_log_is_written_anew),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

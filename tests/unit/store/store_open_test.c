/* Which stores a node opens, and which it refuses. */
#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/store/rig.h"

static void fill(void)
{
    rig_open();
    rig_do((struct work){WORK_CHECKPOINT, .snapshot = rig_snapshot(5, 100)});
    rig_do(rig_settle(0, true));
    for (uint64_t i = 1; i <= 3; i++) {
        rig_do(rig_log(5 + i, "second roster"));
        rig_commit(rig_add_receipt(rig_seal(i == 2 ? 6000 : 1, 1, i, i), i, 10, i - 1));
    }
}

static void edit(const char *sql)
{
    sqlite3 *db;
    assert_int_equal(sqlite3_open(OWN_FILE, &db), SQLITE_OK);
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(db);
}

static void assert_refused_untouched(const char *message)
{
    shell("cp -r state before");
    assert_false(rig_try_open());
    assert_contains(rig.error.text, message);
    assert_contains(rig.error.text, "/state/ash");
    shell("diff -r state before && rm -r before");
}

static void assert_only_a_store_is_in(const char *folder)
{
    assert_int_equal(setenv("folder", folder, 1), 0);
    shell("test \"$(ls -A $folder | xargs)\" = 'commit-mark store.db'");
}

/* Leaves `state` with a write-ahead log, as a crash does. */
static void fill_and_crash(void)
{
    fill();
    rig_kill();
    assert_true(rig_bytes(OWN_FILE "-wal") > 0);
}

TEST(a_new_store_keeps_its_id_and_a_wiped_one_gets_another)
{
    rig.setup.state_dir = "state/with/parents/";
    rig_open();
    uint64_t id = rig_report(0)->store;
    assert_int_equal(rig_status().id, id);
    assert_contains(rig_status().path, "/state/with/parents/ash");
    assert_null(rig_report(0)->settlement);
    assert_int_equal(rig_report(0)->roster.len, 0);
    rig_reopen();
    assert_int_equal(rig_report(0)->store, id);
    rig_close();
    assert_only_a_store_is_in("state/with/parents/ash");
    shell("rm state/with/parents/ash/*");
    rig_open();
    assert_int_not_equal(rig_report(0)->store, id);
}

TEST(the_null_store_numbers_deltas_and_keeps_nothing)
{
    rig.setup.state_dir = NULL;
    rig_open();
    rig_commit(rig_seal(1, 1, 7, 1));
    rig_commit(rig_seal(1, 1, 7, 2));
    assert_int_equal(rig.last_number, 2);
    assert_null(rig_status().path);
    assert_string_equal(rig_report(0)->path, "");
    assert_int_equal(disk.writes, 0);
}

TEST(a_creation_that_fails_at_any_step_leaves_a_whole_store_or_none)
{
    int step = 0;
    do {
        disk.faults = 0;
        disk.fault_in = ++step;
        if (rig_try_open())
            rig_close();
        disk.fault_in = 0;
        rig_open();
        rig_close();
        assert_only_a_store_is_in("state/ash");
        shell("rm -r state");
    } while (disk.faults > 0);
    assert_true(step > 5);
}

TEST(a_draft_left_by_a_kill_is_removed)
{
    shell("mkdir -p state/ash && echo half > state/ash/new-store.db-0123456789abcdef");
    rig_open();
    rig_close();
    assert_only_a_store_is_in("state/ash");
}

TEST(a_second_process_cannot_open_a_store)
{
    int opened[2], done[2];
    assert_int_equal(pipe(opened) | pipe(done), 0);
    pid_t child = fork();
    char byte = 0;
    if (child == 0) {
        close(done[1]);
        bool held = store_open(&rig.store, &rig.setup, &rig.error);
        _exit(!(write(opened[1], &byte, 1) == 1 && read(done[0], &byte, 1) == 0 && held));
    }
    assert_int_equal(read(opened[0], &byte, 1), 1);
    assert_refused_untouched("is in use by another process");
    close(done[1]);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    rig_open();
}

TEST(a_newer_format_is_refused)
{
    fill();
    rig_close();
    edit("PRAGMA user_version = 3");
    assert_refused_untouched("it has format 3, and this welfordd reads up to format 2");
}

TEST(another_clusters_or_nodes_store_is_refused)
{
    fill_and_crash();
    rig.setup.cluster = "other";
    assert_refused_untouched("it belongs to the cluster \"main\", not \"other\"");
    shell("mv state/ash state/ash-1");
    rig.setup = (struct store_setup){.state_dir = "state", "main", "ash", "ash-1"};
    assert_refused_untouched("it belongs to the node ash of the host ash");
}

TEST(a_file_that_is_cut_missing_or_foreign_is_refused)
{
    static const char *const cases[][2] = {
        {"truncate -s 0 " OWN_FILE, "has only 0 bytes"},
        {"truncate -s 50 " OWN_FILE, "has only 50 bytes"},
        {"truncate -s 9000 " OWN_FILE, "is damaged"},
        {"rm " OWN_FILE, "store.db is missing"},
        {"seq 9999 > " OWN_FILE, "is not a Welford store"},
    };
    fill_and_crash();
    shell("mv state sound");
    for (size_t i = 0; i < LENGTH(cases); i++) {
        shell("rm -rf state && cp -r sound state");
        shell(cases[i][0]);
        assert_refused_untouched(cases[i][1]);
        assert_contains(rig.error.text, "Move that folder");
    }
    shell("rm state/ash/*");
    edit("CREATE TABLE recipes (name)");
    assert_refused_untouched("is not a Welford store");
}

TEST(any_changed_or_missing_row_is_refused)
{
    static const char *const cases[][2] = {
        {"UPDATE identity SET id = 5", "its identity fails"},
        {"UPDATE state SET last = 2", "its state fails"},
        {"UPDATE streams SET batch = 9", "a stream fails"},
        {"UPDATE receipts SET fed = 9", "a receipt fails"},
        {"UPDATE receipts SET refusals = x''", "a receipt fails"},
        {"UPDATE pieces SET data = zeroblob(length(data)) WHERE shelf = 1", "delta 1 fails"},
        {"UPDATE pieces SET kind = 2 WHERE shelf = 2", "epoch 6 fails"},
        {"UPDATE pieces SET data = x'00' WHERE shelf = 5", "settlement 0 fails"},
        {"DELETE FROM pieces WHERE shelf = 1 AND place = 1", "delta 2 lacks a piece"},
        {"DELETE FROM pieces WHERE shelf = 1 AND number = 2 AND ends", "delta 2 lacks a piece"},
        {"DELETE FROM pieces WHERE shelf = 1 AND number = 2", "lacks some of the deltas 1 to 3"},
        {"DELETE FROM pieces WHERE shelf = 2 AND number = 7", "its log lacks an epoch"},
        {"DELETE FROM pieces WHERE shelf = 3 AND ends", "checkpoint 1 lacks a piece"},
        {"DELETE FROM pieces WHERE shelf = 3", "its checkpoint is missing"},
        {"DELETE FROM pieces WHERE shelf = 4", "its roster is missing"},
        {"DROP TABLE streams", "is damaged: no such table"},
        {"DROP TABLE receipts", "is damaged: no such table"},
    };
    fill();
    rig_close();
    shell("mv state sound");
    for (size_t i = 0; i < LENGTH(cases); i++) {
        shell("rm -rf state && cp -r sound state");
        edit(cases[i][0]);
        assert_refused_untouched(cases[i][1]);
    }
}

TEST(a_flipped_bit_is_refused_or_changes_nothing)
{
    fill();
    rig_close();
    int64_t size = rig_bytes(OWN_FILE);
    uint64_t seed = 1;
    unsigned refused = 0;
    int file = open(OWN_FILE, O_RDWR);
    for (int i = 0; i < 300; i++) {
        /* Half of the flipped bits are where pages have their headers. */
        off_t at = random_below(&seed, (uint32_t)size);
        at = i % 2 ? at : at % 65536 / 8192 * 8192 + at % 128;
        uint8_t sound, flipped;
        assert_int_equal(pread(file, &sound, 1, at), 1);
        flipped = (uint8_t)(sound ^ 1 << random_below(&seed, 8));
        assert_int_equal(pwrite(file, &flipped, 1, at), 1);
        if (rig_try_open()) {
            assert_double_is(rig_replay(0, 0).sum, 6002);
            assert_int_equal(rig.streams.count, 3);
            assert_int_equal(rig.receipts.count, 3);
            assert_int_equal(rig_load(0, NULL), 2 + 6);
            rig_close();
        } else {
            refused++;
        }
        assert_int_equal(pwrite(file, &sound, 1, at), 1);
    }
    close(file);
    assert_in_range(refused, 100, 299);
}

TEST(a_path_that_cannot_be_a_folder_is_named)
{
    shell("touch state");
    assert_false(rig_try_open());
    assert_contains(rig.error.text, "--state-dir: state is not a folder");
    rig.setup.state_dir = "other";
    rig.setup.node = "..";
    assert_false(rig_try_open());
    assert_contains(rig.error.text, "cannot name a folder");
}

static void make(const char *host, const char *node, double value)
{
    rig.setup.host = host;
    rig.setup.node = node;
    rig_open();
    rig_commit(rig_seal(1, value, 0, 0));
    rig_close();
}

TEST(only_this_hosts_idle_stores_are_adopted)
{
    make("ash", "ash-10", 10);
    make("ash", "ash-2", 2);
    make("ash", "ash-1", 1);
    make("ash-3", "ash-3", 3);
    make("birch", "birch", 4);
    shell("cd state && cp -r ash-2 ash-2.old && mkdir ash-4 && touch ash-5 && : > birch/store.db");
    make("ash", "ash", 5);
    rig_open();
    assert_int_equal(store_reports(rig.store)->n_reports, 1);

    rig.setup.adopts = true;
    rig.setup.host_nodes = (const char *[]){"ash", "ash-1", NULL};
    rig_reopen();
    assert_int_equal(store_reports(rig.store)->n_reports, 3);
    assert_string_equal(rig_report(1)->node, "ash-2");
    assert_string_equal(rig_report(2)->node, "ash-10");
    assert_double_is(rig_replay(2, 0).sum, 10);

    rig_do((struct work){WORK_RECORD, .generation = 6});
    rig_do(rig_settle(6, false));
    store_work(rig.store, (struct work){WORK_TRIM, .store = 1, .delta = 1});
    rig_reopen();
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(rig_report(i)->next_generation, 7);
        assert_int_equal(rig_report(i)->settlement->generation, 6);
        assert_int_equal(rig_report(i)->trimmed, i == 1);
    }
    rig_close();
    shell(": > state/ash-2/store.db");
    assert_refused_untouched("ash-2 is damaged");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_new_store_keeps_its_id_and_a_wiped_one_gets_another),
        RIG_TEST(the_null_store_numbers_deltas_and_keeps_nothing),
        RIG_TEST(a_creation_that_fails_at_any_step_leaves_a_whole_store_or_none),
        RIG_TEST(a_draft_left_by_a_kill_is_removed),
        RIG_TEST(a_second_process_cannot_open_a_store),
        RIG_TEST(a_newer_format_is_refused),
        RIG_TEST(another_clusters_or_nodes_store_is_refused),
        RIG_TEST(a_file_that_is_cut_missing_or_foreign_is_refused),
        RIG_TEST(any_changed_or_missing_row_is_refused),
        RIG_TEST(a_flipped_bit_is_refused_or_changes_nothing),
        RIG_TEST(a_path_that_cannot_be_a_folder_is_named),
        RIG_TEST(only_this_hosts_idle_stores_are_adopted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

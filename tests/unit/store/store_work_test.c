/* What a sound store keeps, and what that costs. */
#include <stdio.h>

#include "tests/unit/store/rig.h"

#define MIB (1 << 20)

TEST(deltas_and_marks_survive_a_crash)
{
    rig_open();
    rig_commit(rig_seal(2, 1, UINT64_MAX, 1));
    rig_commit(rig_seal(0, 0, 8, 0));
    assert_int_equal(rig.last_number, 0);
    rig_commit(rig_seal(10000, 2, 9, 4));
    rig_commit(rig_seal(1, 3, UINT64_MAX, 2));
    assert_int_equal(rig.last_number, 3);
    struct seal *goodbye = rig_seal(0, 0, 8, 0);
    goodbye->marks.at[0].forget = true;
    rig_commit(goodbye);
    rig_crash();

    assert_int_equal(rig_report(0)->last, 3);
    assert_int_equal(rig.streams.count, 2);
    assert_int_equal(rig.streams.at[0].stream, 9);
    assert_int_equal(rig.streams.at[1].stream, UINT64_MAX);
    assert_int_equal(rig.streams.at[1].batch, 2);
    assert_int_equal(rig.streams.at[1].refused, 20);
    assert_double_is(rig_replay(0, 0).sum, 20005);
    struct replayed above = rig_replay(0, 1);
    assert_int_equal(above.series, 10001);
    assert_int_equal(above.first, 2);
    assert_int_equal(above.last, 3);
    assert_int_equal(rig_replay(0, 3).series, 0);
}

TEST(receipts_come_back_whole_and_oldest_first)
{
    rig_open();
    rig_commit(rig_add_receipt(rig_add_receipt(rig_seal(1, 1, 0, 0), 1, 10, 0), 2, 20, 0));
    rig_commit(rig_add_receipt(rig_seal(0, 0, 0, 0), 3, 30, 0));
    rig_commit(rig_add_receipt(rig_seal(0, 0, 0, 0), 1, 40, 7));
    struct seal *expiry = rig_add_receipt(rig_seal(0, 0, 0, 0), 2, 0, 0);
    expiry->receipts.at[0].forget = true;
    rig_commit(expiry);
    rig_crash();

    assert_int_equal(rig.receipts.count, 2);
    assert_int_equal(rig.receipts.at[0].key[0], 3);
    assert_null(rig.receipts.at[0].refusals);
    const struct receipt *newest = &rig.receipts.at[1];
    assert_int_equal(newest->key[1], ~UINT64_C(1));
    assert_int_equal(newest->body, UINT64_MAX - 1);
    assert_int_equal(newest->fed, 40);
    assert_int_equal(newest->accepted, 20);
    assert_int_equal(newest->refusals->total, 7);
    assert_string_equal(newest->refusals->reasons[REASON(MALFORMED_LINE)].message, "no colon");
}

TEST(numbers_go_on_after_the_whole_journal_is_trimmed)
{
    rig_open();
    rig_commit(rig_seal(100, 1, 0, 0));
    rig_commit(rig_seal(100, 1, 0, 0));
    await(rig_status().journal_bytes > 200 * sizeof(struct moments));
    store_work(rig.store, (struct work){WORK_TRIM, .delta = 2});
    await(rig_status().journal_bytes == 0);
    rig_crash();
    assert_int_equal(rig_report(0)->trimmed, 2);
    rig_commit(rig_seal(1, 1, 0, 0));
    assert_int_equal(rig.last_number, 3);
}

TEST(a_trim_that_is_committed_with_a_seal_leaves_that_seal)
{
    rig_open();
    rig_commit(rig_seal(100, 1, 0, 0));
    await(rig_status().journal_bytes > 100 * sizeof(struct moments));
    store_work(rig.store, (struct work){WORK_TRIM, .delta = 1});
    rig_commit(rig_seal(1, 7, 0, 0));
    await(rig_status().journal_bytes < 100 * sizeof(struct moments));
    rig_crash();
    assert_int_equal(rig_report(0)->trimmed, 1);
    assert_double_is(rig_replay(0, 1).sum, 7);
}

TEST(seals_that_wait_share_one_sync)
{
    rig_open();
    rig_commit(rig_seal(1, 1, 7, 1));
    rig_hold();
    unsigned syncs = disk.syncs;
    for (uint64_t batch = 2; batch <= 50; batch++)
        store_commit(rig.store, rig_seal(1, 1, 7, batch));
    rig_release();
    rig_barrier();
    assert_int_equal(rig.committed, 50);
    assert_int_equal(disk.syncs - syncs, 1);
    assert_int_equal(rig_status().commits, 2);
}

TEST(an_idle_store_writes_nothing_and_shows_life)
{
    rig_open();
    rig_commit(rig_seal(1, 1, 7, 1));
    unsigned writes = disk.writes, syncs = disk.syncs, alive = rig.alive;
    rig_commit(rig_seal(0, 0, 0, 0));
    rig_barrier();
    await(rig.alive >= alive + 2);
    assert_int_equal(disk.writes, writes);
    assert_int_equal(disk.syncs, syncs);
}

TEST(a_checkpoint_and_its_log_come_back_in_order)
{
    rig_open();
    rig_do((struct work){WORK_CHECKPOINT, .snapshot = rig_snapshot(3, 5)});
    rig_do(rig_log(4, "replaced"));
    struct snapshot *snapshot = rig_snapshot(10, 50000);
    rig_do((struct work){WORK_CHECKPOINT, .snapshot = snapshot_hold(snapshot)});
    rig_crash();
    assert_int_equal(rig_report(0)->stored_epoch, 10);
    assert_roster("first roster");
    assert_int_equal(rig_load(0, snapshot), 0);

    rig_do(rig_log(12, "second roster"));
    rig_do(rig_log(13, NULL));
    rig_do(rig_settle(2, true));
    rig_crash();
    assert_int_equal(rig_report(0)->stored_epoch, 13);
    assert_roster("second roster");
    assert_string_equal(rig_report(0)->settlement->root_node, "ash");
    assert_int_equal(rig_load(0, snapshot), 4);
    assert_memory_equal(rig.loaded.at[rig.loaded.count - 2]->data, "epoch 13", 8);
    assert_int_equal(rig.loaded.at[rig.loaded.count - 1]->kind, 31);
    snapshot_release(snapshot);
}

TEST(a_node_that_is_no_keeper_drops_all_but_its_journal)
{
    rig_open();
    rig_do((struct work){WORK_CHECKPOINT, .snapshot = rig_snapshot(3, 5)});
    rig_do(rig_log(4, NULL));
    rig_commit(rig_seal(1, 1, 0, 0));
    rig_do(rig_settle(1, false));
    rig_crash();
    assert_int_equal(rig_report(0)->stored_epoch, 0);
    assert_int_equal(rig_report(0)->roster.len, 0);
    assert_int_equal(rig_load(0, NULL), 0);
    assert_int_equal(rig_replay(0, 0).series, 1);
}

TEST(commits_and_epochs_go_on_during_a_compaction)
{
    rig_open();
    rig_do((struct work){WORK_CHECKPOINT, .snapshot = rig_snapshot(3, 5)});
    struct snapshot *snapshot = rig_snapshot(5, 100000);
    rig_hold();
    store_work(rig.store, rig_log(4, "replaced"));
    store_work(rig.store, (struct work){WORK_COMPACT, .snapshot = snapshot_hold(snapshot)});
    store_work(rig.store, rig_log(6, "later roster"));
    while (rig.stored < 3)
        rig_hold();
    store_commit(rig.store, rig_seal(1, 1, 0, 0));
    rig_hold();
    assert_int_equal(rig.committed, 1);
    assert_int_equal(rig.compacted, 0);
    rig_release();
    await(rig.compacted == 1);
    rig_crash();
    assert_int_equal(rig_report(0)->stored_epoch, 6);
    assert_roster("later roster");
    assert_int_equal(rig_load(0, snapshot), 2);
    snapshot_release(snapshot);
}

TEST(a_crash_in_a_checkpoint_leaves_the_one_before)
{
    rig_open();
    struct snapshot *old = rig_snapshot(3, 5);
    rig_do((struct work){WORK_CHECKPOINT, .snapshot = snapshot_hold(old)});
    rig_do(rig_log(4, NULL));
    rig_hold();
    store_work(rig.store, (struct work){WORK_CHECKPOINT, .snapshot = rig_snapshot(9, 100000)});
    rig_hold();
    rig_crash();
    assert_true(rig_bytes(OWN_FILE "-wal") > MIB);
    assert_int_equal(rig_report(0)->stored_epoch, 4);
    assert_int_equal(rig_load(0, old), 2);

    /* The next checkpoint has the number of the unfinished one, and fewer pieces. */
    rig_do((struct work){WORK_CHECKPOINT, .snapshot = snapshot_hold(old)});
    rig_crash();
    assert_int_equal(rig_load(0, old), 0);
    snapshot_release(old);
}

TEST(a_long_commit_shows_life)
{
    rig_open();
    rig_barrier();
    unsigned alive = rig.alive;
    disk.write_us = 500; /* for some 1,000 writes before the commit itself */
    rig_commit(rig_seal(65000, 1, 0, 0));
    disk.write_us = 0;
    assert_true(rig.alive >= alive + 3);
}

static int64_t bytes_on_disk(void)
{
    return rig_bytes(OWN_FILE) + rig_bytes(OWN_FILE "-wal");
}

TEST(disk_use_is_bounded_under_load_and_shrinks_after_it)
{
    rig_open();
    for (uint64_t delta = 1; delta <= 200; delta++) {
        rig_commit(rig_seal(5000, 1, 7, delta)); /* 0.45 MiB */
        if (delta % 10 == 0)
            store_work(rig.store, (struct work){WORK_TRIM, .delta = delta - 5});
        assert_true(bytes_on_disk() < 16 * MIB);
    }
    assert_true(bytes_on_disk() > 8 * MIB);
    store_work(rig.store, (struct work){WORK_TRIM, .delta = 199});
    await(bytes_on_disk() < 2 * MIB);
    rig_crash();
    assert_int_equal(rig_replay(0, 199).series, 5000);
}

static struct work merge_of(uint64_t after, uint64_t last, size_t series, double value)
{
    Piece__Merged head = PIECE__MERGED__INIT;
    head.after = after;
    struct work work = {WORK_MERGE, .delta = last};
    vec_push(&work.pieces, piece_pack(PIECE_MERGED, &head));
    struct seal *seal = rig_seal(series, value, 0, 0);
    vec_push(&work.pieces, changes_pack(&(struct changes_cursor){.changes = &seal->changes}));
    seal_free(seal);
    return work;
}

TEST(a_merged_delta_stands_for_those_that_it_replaced)
{
    rig_open();
    for (int i = 0; i < 6; i++)
        rig_commit(rig_seal(100, 1, 0, 0));
    for (uint64_t last = 3; last <= 5; last += 2) {
        rig_barrier();
        uint64_t bytes = rig_status().journal_bytes;
        store_work(rig.store, merge_of(1, last, 100, (double)last - 1));
        await(rig_status().journal_bytes < bytes);
    }
    rig_crash();
    struct replayed all = rig_replay(0, 0);
    assert_int_equal(all.series, 300);
    assert_double_is(all.sum, 600);
    assert_double_is(rig_replay(0, 1).sum, 500);
    assert_double_is(rig_replay(0, 5).sum, 100);
}

static void set_gauges(size_t count, double value)
{
    for (size_t i = 0; i < count; i++) {
        char key[32];
        snprintf(key, sizeof key, "gauge.%zu", i);
        struct gauge_reading *known = statsd_gauges_find(&rig.gauges, text_of(key));
        if (known)
            known->value = value;
        else
            statsd_gauges_add(&rig.gauges, text_of(key), (struct gauge_reading){.value = value},
                              SIZE_MAX);
    }
}

TEST(readings_are_committed_with_the_samples_in_bounded_space)
{
    rig_open();
    set_gauges(10001, 1);
    for (int i = 2; i <= 150; i++) {
        set_gauges(10000, i);
        rig_commit(rig_seal(1, 1, 0, 0));
    }
    assert_true(bytes_on_disk() < 12 * MIB); /* 8 of them are the write-ahead log's */

    set_gauges(1, 151);
    disk.full = true;
    store_commit(rig.store, rig_seal(1, 1, 0, 0));
    rig_barrier();
    disk.full = false;
    await(rig.committed == 150);
    rig_crash();
    assert_int_equal(rig.gauges.index.count, 10001);
    assert_double_is(statsd_gauges_find(&rig.gauges, text_of("gauge.0"))->value, 151);
    assert_double_is(statsd_gauges_find(&rig.gauges, text_of("gauge.9999"))->value, 150);
    assert_double_is(statsd_gauges_find(&rig.gauges, text_of("gauge.10000"))->value, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(deltas_and_marks_survive_a_crash),
        RIG_TEST(receipts_come_back_whole_and_oldest_first),
        RIG_TEST(numbers_go_on_after_the_whole_journal_is_trimmed),
        RIG_TEST(a_merged_delta_stands_for_those_that_it_replaced),
        RIG_TEST(readings_are_committed_with_the_samples_in_bounded_space),
        RIG_TEST(a_trim_that_is_committed_with_a_seal_leaves_that_seal),
        RIG_TEST(seals_that_wait_share_one_sync),
        RIG_TEST(an_idle_store_writes_nothing_and_shows_life),
        RIG_TEST(a_checkpoint_and_its_log_come_back_in_order),
        RIG_TEST(a_node_that_is_no_keeper_drops_all_but_its_journal),
        RIG_TEST(commits_and_epochs_go_on_during_a_compaction),
        RIG_TEST(a_crash_in_a_checkpoint_leaves_the_one_before),
        RIG_TEST(a_long_commit_shows_life),
        RIG_TEST(disk_use_is_bounded_under_load_and_shrinks_after_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

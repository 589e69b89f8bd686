/* Running totals and dated points on disk. */
#include "daemon/intake/feed_retries.h"
#include "daemon/store/shelf.h"
#include "tests/unit/core.h"
#include "tests/unit/fed.h"
#include "tests/unit/store/rig.h"

static struct fed *fed;

static void open_fed(void)
{
    set_index_secret(NULL);
    fed = fed_new(100000);
    rig.feed_memory = &fed->memory;
    rig_open();
}

static void close_fed(void)
{
    rig_close();
    fed_free(fed);
}

/* Each of so many totals rises by 1 a second, and a dated point of 1000 comes with them. */
static struct seal *send(uint32_t second, uint32_t total_count)
{
    struct point_origin origin = POINT_AT(FED_NOW - 1000.0 + second);
    feed_begin(&fed->feed, "sender", fed->feed.delivery + 1);
    for (uint32_t i = 0; i <= total_count; i++) {
        char name[16];
        snprintf(name, sizeof name, "s%u", i);
        struct tag tags[1];
        struct feed_series series;
        assert_true(feed_hold(&fed->feed, text_of(name), tags, 0, i ? POINT_TOTAL : POINT_GAUGE,
                              &series, &rig.error));
        if (i > 0 || feed_admit_once(&fed->feed, series, feed_hash(text_of("p"), second),
                                     origin.unix_seconds))
            feed_add(&fed->feed, series, i ? second : 1000, origin);
        feed_release(&fed->feed, series);
    }
    return intake_seal(&fed->intake);
}

static void crash(void)
{
    feed_secret[0]++; /* as in a new process */
    rig_crash();
}

TEST(a_retry_after_a_fault_at_any_write_counts_once)
{
    int step = 0;
    for (bool failed = true; failed;) {
        open_fed();
        rig_commit(send(0, 50));
        disk.fault_in = ++step;
        store_commit(rig.store, send(1, 50));
        rig_hold();
        failed = rig_status().failing;
        crash();
        rig_commit(send(1, 50));
        rig_commit(send(2, 50));
        assert_double_is(rig_replay(0, 0).sum, 3 * 1000 + 2 * 50);
        close_fed();
        shell("rm -r state");
    }
    assert_true(step > 10);
}

/* The shelf is replaced several times, also while the memory is ahead of the commits. */
TEST(gains_add_up_through_lost_seals_and_failed_syncs_in_bounded_space)
{
    open_fed();
    const uint32_t seconds = 60, total_count = 1500;
    for (uint32_t second = 0; second <= seconds; second++) {
        struct seal *seal = send(second, total_count);
        struct seal *lost = second % 7 == 3 ? send(second + 1, total_count) : NULL;
        unsigned committed = rig.committed;
        disk.sync_fails = second % 20 == 4;
        store_commit(rig.store, seal);
        rig_barrier();
        disk.sync_fails = false;
        await(rig.committed > committed);
        if (lost)
            crash();
        seal_free(lost);
    }
    assert_double_is(rig_replay(0, 0).sum, (seconds + 1) * 1000 + seconds * total_count);
    close_fed();
    struct db db = {0};
    db_connect(&db, OWN_FILE, SQLITE_OPEN_READWRITE);
    assert_in_range(shelf_bytes(&db, SHELF_TOTALS), 1, 600000);
    db_disconnect(&db);
}

static bool note_points(uint64_t first, size_t count)
{
    bool are_repeats = true;
    feed_begin(&fed->feed, "sender", fed->feed.delivery + 1);
    for (uint64_t number = first; number < first + count; number++) {
        uint64_t hash = feed_hash(text_of("p"), number << 20);
        int32_t before;
        feed_find_repeats(&fed->feed, (struct dated_hashes){&hash, 1, 0, 0, 0}, &before);
        are_repeats &= before != NOT_COUNTED;
    }
    rig_commit(intake_seal(&fed->intake));
    return are_repeats;
}

TEST(the_latest_points_are_stored_and_older_ones_dropped)
{
    open_fed();
    const uint64_t block = REPEATS_POINTS / 4;
    for (uint64_t i = 0; i < 6; i++)
        assert_false(note_points(i * block, block));
    crash();
    assert_int_equal(fed->memory.repeats.newer.count + fed->memory.repeats.older.count, 4 * block);
    assert_true(note_points(2 * block, 1));
    assert_true(note_points(5 * block, block));
    close_fed();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_retry_after_a_fault_at_any_write_counts_once),
        RIG_TEST(gains_add_up_through_lost_seals_and_failed_syncs_in_bounded_space),
        RIG_TEST(the_latest_points_are_stored_and_older_ones_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

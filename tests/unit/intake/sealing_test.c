/* When a worker seals, as timelines. */
#include "daemon/intake/sealing.h"
#include "tests/unit/core.h"

#define LARGE 3

static struct snapshot snapshot = {.max_series = 1000};
static struct intake intake;
static struct sealing sealing;

static void begin(bool is_durable)
{
    intake = (struct intake){.fold = fold_choose("auto"), .snapshot = &snapshot};
    sealing_init(&sealing, &intake, is_durable);
    sealing.large_series = LARGE;
}

static void end(void)
{
    seal_free(intake_seal(&intake));
    intake_free(&intake);
}

static void add_samples(size_t series, int64_t now_ms, bool is_awaited)
{
    for (size_t i = 0; i < series; i++) {
        uint32_t slot;
        assert_true(
            intake_hold(&intake, (struct text){&"abcdef"[i], 1}, &slot, &(struct error){0}));
        intake_add(&intake, slot, 1);
        intake_release(&intake, slot);
    }
    sealing_note_samples(&sealing, now_ms, is_awaited);
}

/* Frees the seal. Returns the number of its series, or -1 for no seal. */
static int series_in(struct seal *seal)
{
    int count = seal ? (int)seal->changes.count : -1;
    seal_free(seal);
    return count;
}

TEST(the_earliest_deadline_holds)
{
    begin(true);
    assert_int_equal(sealing_due_ms(&sealing), SEALING_NEVER);
    add_samples(1, 0, false);
    assert_int_equal(sealing_due_ms(&sealing), 1000);
    add_samples(1, 10, true);
    add_samples(2, 50, true);
    assert_int_equal(series_in(sealing_advance(&sealing, 109)), -1);
    assert_int_equal(series_in(sealing_advance(&sealing, 110)), 2);
    assert_int_equal(sealing_due_ms(&sealing), SEALING_NEVER);
    end();
}

TEST(a_large_flush_for_the_disk_waits_for_a_pause_but_not_past_the_deadline)
{
    begin(true);
    add_samples(LARGE, 0, true);
    assert_int_equal(series_in(sealing_flush(&sealing, 0)), -1);
    assert_int_equal(sealing_due_ms(&sealing), 2);
    for (int64_t now_ms = 1; now_ms < 100; now_ms++) {
        add_samples(1, now_ms, true);
        assert_int_equal(series_in(sealing_advance(&sealing, now_ms)), -1);
    }
    assert_int_equal(series_in(sealing_advance(&sealing, 100)), LARGE);
    end();
}

TEST(with_no_disk_a_large_flush_leaves_its_series_for_the_round)
{
    begin(false);
    add_samples(LARGE, 0, true);
    assert_int_equal(series_in(sealing_flush(&sealing, 0)), 0);
    assert_int_equal(series_in(sealing_begin_round(&sealing)), LARGE);
    end();
}

TEST(a_busy_store_takes_two_seals_or_four_urgent_ones_and_then_the_rest_as_one)
{
    begin(true);
    for (int made = 0; made < 5; made++) {
        add_samples(1, 0, true);
        assert_int_equal(series_in(sealing_flush(&sealing, 0)), made < 2 ? 1 : -1);
        assert_int_equal(series_in(sealing_begin_round(&sealing)), made == 2 || made == 3 ? 1 : -1);
    }
    add_samples(2, 0, true);
    for (uint64_t sequence = 0; sequence < 3; sequence++)
        assert_int_equal(
            series_in(sealing_note_commit(&sealing, &(struct seal){.sequence = sequence})),
            sequence < 2 ? -1 : 2);
    end();
}

/* Adds a sample for each of that many hours, from before the history, to one more series. */
static void add_old(uint32_t series, int64_t hours)
{
    uint32_t slot;
    struct key *key = numbered_key(series);
    assert_true(intake_hold(&intake, key_view(key), &slot, &(struct error){0}));
    for (int64_t hour = 1; hour <= hours; hour++)
        intake_add_dated(&intake, slot, 1, 1, -hour * HOUR_MS * 1000);
    intake_release(&intake, slot);
    free(key);
    sealing_note_samples(&sealing, 0, false);
}

static void begin_with_archive(void)
{
    static struct snapshot archived = {.max_series = 1000};
    archived.history.grid = (struct grid){
        {1, {6}, {10000}}, .archive_ms = 30 * DAY_MS, .archive_from_ms = -30 * DAY_MS};
    begin(false);
    intake.snapshot = &archived;
    intake_set_time(&intake, 1000000);
}

TEST(dated_samples_wait_for_the_round_only_with_no_disk)
{
    for (size_t has_disk = 0; has_disk < 2; has_disk++) {
        begin(has_disk);
        uint32_t slot;
        assert_true(intake_hold(&intake, text_of("a"), &slot, &(struct error){0}));
        intake_add_dated(&intake, slot, 1, 1, -1);
        intake_release(&intake, slot);
        struct seal *seal = sealing_flush(&sealing, 0);
        assert_int_equal(seal->changes.earlier.count, has_disk);
        seal_free(seal);
        seal_free(sealing_begin_round(&sealing));
        assert_true(intake_is_empty(&intake));
        end();
    }
}

TEST(old_samples_are_sealed_as_soon_as_they_fill_a_seal_even_with_no_disk)
{
    begin_with_archive();
    add_samples(LARGE, 0, false);
    uint32_t series = 0;
    while (sealing_due_ms(&sealing) > 0)
        add_old(series++, 700);
    assert_in_range(series * 700 * sizeof(struct moments), 1 << 20, 4 << 20);
    struct seal *seal = sealing_advance(&sealing, 0);
    assert_int_equal(seal->changes.earlier.count, 700);
    assert_int_equal(seal->changes.old_bytes, intake.counts.old_bytes);
    assert_false(sealing_is_full_of_old(&sealing));
    seal_free(seal);
    end();
}

TEST(dated_samples_that_grow_old_with_no_round_and_no_disk_do_not_pile_up)
{
    begin_with_archive();
    size_t most_bytes = 0;
    for (int64_t now_ms = 10000; now_ms < DAY_MS; now_ms += ARCHIVE_FINE_MS) {
        assert_null(sealing_set_time(&sealing, 1000 * now_ms));
        for (uint32_t series = 0, slot; series < 500; series++) {
            struct key *key = numbered_key(series);
            assert_true(intake_hold(&intake, key_view(key), &slot, &(struct error){0}));
            intake_add_dated(&intake, slot, 1, 1, 1000 * (now_ms - 1000));
            intake_release(&intake, slot);
            free(key);
        }
        struct seal *seal = sealing_flush(&sealing, now_ms);
        assert_null(sealing_note_commit(&sealing, seal));
        seal_free(seal);
        most_bytes = size_max(most_bytes,
                              backlog_old_memory(&intake.backlog, &intake.snapshot->history.grid));
    }
    assert_in_range(most_bytes, 1, 4 << 20);
    end();
}

TEST(old_samples_count_by_their_memory_and_alone_are_refused_for_lack_of_it)
{
    begin_with_archive();
    add_old(0, 700);
    size_t bytes = intake.old_bytes;
    add_old(0, 700);
    assert_in_range(intake.old_bytes, bytes, bytes + bytes / 10); /* only the sketches grow */
    intake.refuses_old = true;
    add_old(0, 5);
    add_samples(1, 0, false);
    assert_int_equal(intake.refusals->reasons[REASON(OVERLOADED)].count, 5);
    assert_int_equal(intake.counts.scalar_samples, 1401);
    end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_earliest_deadline_holds),
        cmocka_unit_test(a_large_flush_for_the_disk_waits_for_a_pause_but_not_past_the_deadline),
        cmocka_unit_test(with_no_disk_a_large_flush_leaves_its_series_for_the_round),
        cmocka_unit_test(a_busy_store_takes_two_seals_or_four_urgent_ones_and_then_the_rest_as_one),
        cmocka_unit_test(dated_samples_wait_for_the_round_only_with_no_disk),
        cmocka_unit_test(old_samples_are_sealed_as_soon_as_they_fill_a_seal_even_with_no_disk),
        cmocka_unit_test(dated_samples_that_grow_old_with_no_round_and_no_disk_do_not_pile_up),
        cmocka_unit_test(old_samples_count_by_their_memory_and_alone_are_refused_for_lack_of_it),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}

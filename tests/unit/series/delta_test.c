#include "daemon/series/delta.h"
#include "daemon/stats/quantile.h"
#include "tests/unit/core.h"

static void add(struct delta *delta, const struct replica *replica, const char *key, double value)
{
    struct piece *piece = sample_piece(key, 0, value, 0);
    Piece__Part *part = piece_unpack(piece);
    delta_add(delta, part, &replica->index);
    message_free(part);
    piece_release(piece);
}

/* Returns how many pieces it took. */
static size_t apply(struct delta *delta, struct replica *replica)
{
    struct pieces pieces = {0};
    delta_encode(delta, &pieces);
    size_t count = pieces.count;
    for (size_t i = 0; i < count; i++) {
        assert_in_range(pieces.at[i]->size, 1, PIECE_TARGET_BYTES * 11 / 10);
        replica_apply(replica, pieces.at[i]);
    }
    pieces_release(&pieces);
    return count;
}

TEST(a_key_that_gets_its_id_meanwhile_is_one_series_with_the_newest_last)
{
    struct replica replica = {0};
    struct delta delta = {0};
    add(&delta, &replica, "a", 2);
    add(&delta, &replica, "b", 10);
    add(&delta, &replica, "c", 20);
    apply_sample(&replica, "a", 0, 1);
    apply_sample(&replica, "c", 0, 30);
    add(&delta, &replica, "a", 4);

    delta_resolve(&delta, &replica.index);
    apply(&delta, &replica);
    assert_int_equal(replica.working.series_count, 3);
    assert_double_is(snapshot_series(&replica.working, 0)->total.sum.hi, 7);
    assert_double_is(snapshot_series(&replica.working, 0)->total.last, 4);
    assert_double_is(snapshot_series(&replica.working, 1)->total.sum.hi, 50);
    assert_double_is(snapshot_series(&replica.working, 2)->total.sum.hi, 10);
    assert_int_equal(apply(&delta, &replica), 0);
    delta_free(&delta);
    replica_free(&replica);
}

TEST(samples_of_a_removed_series_start_it_anew_and_not_the_one_that_takes_its_id)
{
    static const char *const keys[] = {"a", "b", "c"};
    for (uint32_t id = 0; id < LENGTH(keys); id++) {
        struct replica replica = {0};
        struct delta delta = {0};
        add(&delta, &replica, keys[id], 100);
        for (uint32_t i = 0; i < LENGTH(keys); i++) {
            apply_sample(&replica, keys[i], 0, 1000);
            add(&delta, &replica, keys[i], i + 1);
        }
        delta_unresolve(&delta, snapshot_key(&replica.working, id));
        apply_removal(&replica, id);
        apply_sample(&replica, "other", 0, 1000);

        delta_resolve(&delta, &replica.index);
        apply(&delta, &replica);
        for (uint32_t i = 0; i < LENGTH(keys); i++)
            assert_double_is(snapshot_series(&replica.working, i)->total.sum.hi,
                             i == id ? 1000 : 1001 + i);
        const struct series *anew = snapshot_series(&replica.working, LENGTH(keys));
        assert_string_equal(snapshot_key(&replica.working, LENGTH(keys))->data, keys[id]);
        assert_double_is(anew->total.sum.hi, 101 + id);
        assert_double_is(anew->total.last, id + 1);
        delta_free(&delta);
        replica_free(&replica);
    }
}

TEST(pieces_are_bounded_by_key_and_by_id)
{
    const uint32_t count = 10000;
    struct replica replica = {0};
    struct delta delta = {0};
    for (int pass = 1; pass <= 2; pass++) {
        for (uint32_t i = 0; i < count; i++) {
            char key[256];
            snprintf(key, sizeof key, "%0200u", i);
            add(&delta, &replica, key, i);
        }
        assert_int_equal(delta.keys.count, pass == 1 ? count : 0);
        assert_true(apply(&delta, &replica) > 3);
        for (uint32_t i = 0; i < count; i++)
            assert_double_is(snapshot_series(&replica.working, i)->total.sum.hi, (double)i * pass);
    }
    delta_free(&delta);
    replica_free(&replica);
}

/* Every third series has a sketch of 16 KB, with a weight that tells whose it is. */
TEST(large_sketches_make_more_pieces_and_stay_with_their_series)
{
    static struct histogram histogram = {.shifts = {4, 4}, .count = 1800};
    static char out[SKETCH_MAX_BYTES];
    struct replica replica = {0};
    struct delta delta = {0};
    for (int turn = 0; turn < 2; turn++) { /* by key, and then by id */
        for (uint32_t i = 0; i < 300; i++) {
            for (size_t bin = 0; bin < histogram.count; bin++) {
                histogram.bins[bin] = 60000 + (int32_t)bin;
                histogram.weights[bin] = i + 0.25;
            }
            struct text sketch = i % 3 ? NO_SKETCH : histogram_write(&histogram, out);
            struct key *key = numbered_key(i);
            struct moments moments = moments_of_sample(1, 1);
            delta_add_key(&delta, key_view(key), &moments, sketch);
            free(key);
        }
        delta_resolve(&delta, &replica.index);
        for (uint32_t id = 0; turn > 0 && id < 300; id += 7)
            delta_unresolve(&delta, snapshot_key(&replica.working, id));
        assert_in_range(delta_bytes(&delta), 1600000, 1700000);
        assert_in_range(apply(&delta, &replica), 7, 8);
        assert_int_equal(delta_bytes(&delta), 0);
    }
    for (uint32_t id = 0; id < 300; id++) {
        histogram_read(&histogram, sketches_read(&replica.working.sketches, id));
        assert_double_is(histogram_weight(&histogram), id % 3 ? 0 : 1800 * (2 * id + 0.5));
    }
    delta_free(&delta);
    replica_free(&replica);
}

/* Each new head makes this sketch small enough for its holder again. */
TEST(a_delta_that_waits_takes_no_more_memory_for_more_samples_of_one_value)
{
    struct delta delta = {0};
    struct moments moments = moments_of_sample(1, 1);
    struct sketch sample = sketch_of_sample(1, 1);
    size_t early_bytes = 0;
    for (int i = 0; i < 20000; i++) {
        delta_add_id(&delta, 0, &moments, sketch_view(&sample));
        early_bytes = i == 200 ? delta_memory(&delta) : early_bytes;
    }
    assert_int_equal(delta_memory(&delta), early_bytes);
    static struct histogram histogram;
    histogram_read(&histogram, delta_sketch(&delta.by_id, 0));
    assert_true(histogram.count == 1 && histogram.weights[0] == 20000);
    delta_free(&delta);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(large_sketches_make_more_pieces_and_stay_with_their_series),
        cmocka_unit_test(a_delta_that_waits_takes_no_more_memory_for_more_samples_of_one_value),
        cmocka_unit_test(a_key_that_gets_its_id_meanwhile_is_one_series_with_the_newest_last),
        cmocka_unit_test(
            samples_of_a_removed_series_start_it_anew_and_not_the_one_that_takes_its_id),
        cmocka_unit_test(pieces_are_bounded_by_key_and_by_id),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}

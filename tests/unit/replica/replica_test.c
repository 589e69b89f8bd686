#include "tests/unit/core.h"

TEST(a_snapshot_does_not_see_later_epochs)
{
    struct replica replica = {0};
    apply_sample(&replica, "ab", 0, 1);
    struct snapshot *old = replica_publish(&replica);
    apply_sample(&replica, NULL, 0, 2);
    apply_sample(&replica, "a", 0, 5);
    struct snapshot *new = replica_publish(&replica);

    assert_double_is(snapshot_series(old, 0)->total.sum.hi, 1);
    assert_double_is(snapshot_series(new, 0)->total.sum.hi, 3);
    assert_non_null(snapshot_find(old, text_of("ab")));
    assert_null(snapshot_find(old, text_of("a")));
    assert_non_null(snapshot_find(new, text_of("a")));
    assert_null(snapshot_find(new, text_of("abc")));
    snapshot_release(old);
    snapshot_release(new);
    replica_free(&replica);
}

TEST(a_checkpoint_gives_back_the_same_ids_and_bits)
{
    const uint32_t count = 7000;
    uint64_t seed = 1;
    struct replica replica = {0}, loaded = {0};
    Piece__Epoch epoch = PIECE__EPOCH__INIT;
    for (uint32_t i = 0; i < count; i++) {
        epoch.number++, epoch.unix_ms += 3, epoch.clock_ms += 2;
        replica_begin_epoch(&replica, &epoch);
        struct key *key = numbered_key(i * 11 % count);
        apply_sample(&replica, key->data, 0, 1e12 + random_unit(&seed));
        apply_sample(&replica, NULL, random_below(&seed, i + 1), -random_unit(&seed));
        free(key);
    }
    struct snapshot_writer writer = {.snapshot = &replica.working};
    for (struct piece *piece; (piece = snapshot_write_next(&writer)); piece_release(piece)) {
        assert_in_range(piece->size, 1, PIECE_TARGET_BYTES * 12 / 10);
        replica_apply(&loaded, piece);
    }
    assert_int_equal(loaded.working.epoch, epoch.number);
    assert_int_equal(loaded.working.unix_ms, epoch.unix_ms);
    assert_int_equal(loaded.working.clock_ms, epoch.clock_ms);

    apply_sample(&replica, "next", 0, 1);
    apply_sample(&loaded, "next", 0, 1);
    assert_int_equal(loaded.working.series_count, count + 1);
    for (uint32_t id = 0; id <= count; id++) {
        const struct series *a = snapshot_series(&replica.working, id);
        const struct series *b = snapshot_series(&loaded.working, id);
        assert_string_equal(snapshot_key(&replica.working, id)->data,
                            snapshot_key(&loaded.working, id)->data);
        assert_int_equal(a->updated_ms, b->updated_ms);
        assert_memory_equal(&a->total, &b->total, sizeof a->total);
    }
    replica_free(&replica);
    replica_free(&loaded);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_snapshot_does_not_see_later_epochs),
        cmocka_unit_test(a_checkpoint_gives_back_the_same_ids_and_bits),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}

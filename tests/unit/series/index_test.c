#include "tests/unit/core.h"

#define KEYS 600

static uint32_t find(const struct index *index, const struct key *key)
{
    return index_find(index, key_view(key), index_hash(key_view(key)));
}

/* Small tables wrap around, which is where a removal can strand its neighbours. */
TEST(it_agrees_with_a_plain_array_under_churn)
{
    uint64_t seed = 1;
    struct key *keys[KEYS];
    for (uint32_t i = 0; i < KEYS; i++)
        keys[i] = numbered_key(i);
    for (uint32_t used = 3; used <= KEYS; used += 1 + used / 4) {
        struct index index = {0};
        bool present[KEYS] = {0};
        uint32_t count = 0;
        for (int step = 0; step < 1000; step++) {
            uint32_t at = random_below(&seed, used);
            if (present[at])
                index_remove(&index, keys[at]);
            else
                index_insert(&index, keys[at], index_hash(key_view(keys[at])));
            present[at] = !present[at];
            count = present[at] ? count + 1 : count - 1;
            assert_int_equal(index.count, count);
            for (uint32_t i = 0; i < used; i++)
                assert_int_equal(find(&index, keys[i]), present[i] ? i : NO_ID);
        }
        index_free(&index);
    }
    for (uint32_t i = 0; i < KEYS; i++)
        free(keys[i]);
}

TEST(keys_with_one_hash_are_told_apart)
{
    struct index index = {0};
    struct key *first = numbered_key(1), *second = numbered_key(2);
    index_insert(&index, first, 7);
    assert_int_equal(index_find(&index, key_view(second), 7), NO_ID);
    index_insert(&index, second, 7);
    assert_int_equal(index_find(&index, key_view(first), 7), 1);
    assert_int_equal(index_find(&index, key_view(second), 7), 2);
    index_free(&index);
    free(first);
    free(second);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_with_a_plain_array_under_churn),
        cmocka_unit_test(keys_with_one_hash_are_told_apart),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}

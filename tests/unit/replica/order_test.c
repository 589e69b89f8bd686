#include "tests/unit/core.h"

#define KEYS 3000 /* three levels */

struct version {
    struct cow_version version;
    struct order *root;
    bool present[KEYS];
};

static struct key *keys[KEYS];

static void finish_nothing(struct cow_version *version)
{
    (void)version;
}

static void check_from(const struct version *version, uint32_t from)
{
    struct order_cursor cursor;
    order_seek(&cursor, version->root, from ? key_view(keys[from]) : text_of(""));
    for (uint32_t i = from; i < KEYS; i++)
        if (version->present[i])
            assert_ptr_equal(order_next(&cursor), keys[i]);
    assert_null(order_next(&cursor));
}

static void set_present(struct cow *cow, struct version *working, uint32_t at, bool present)
{
    if (present && !working->present[at])
        order_insert(cow, &working->root, keys[at]);
    if (!present && working->present[at])
        order_remove(cow, &working->root, keys[at]);
    working->present[at] = present;
}

/* Consecutive keys, up or down, split and empty whole nodes; single keys land anywhere. */
static void change(struct cow *cow, struct version *working, uint64_t *seed, bool present)
{
    uint32_t at = random_below(seed, KEYS);
    const uint32_t steps[] = {1, KEYS - 1, 1 + random_below(seed, KEYS)};
    uint32_t step = steps[random_below(seed, 3)];
    for (uint32_t left = random_below(seed, 400); left > 0; left--, at = (at + step) % KEYS)
        set_present(cow, working, at, present);
}

TEST(it_agrees_with_a_plain_array_and_leaves_frozen_versions_alone)
{
    uint64_t seed = 1;
    struct cow cow = {0};
    struct version working = {0};
    for (uint32_t i = 0; i < KEYS; i++)
        keys[i] = numbered_key(i);
    for (int step = 0; step < 600; step++) {
        struct version *frozen = must_copy(&working, sizeof working);
        cow_freeze(&cow, &frozen->version);
        bool is_growing = step / 100 % 2 == 0;
        change(&cow, &working, &seed, is_growing == (random_below(&seed, 8) > 0));
        check_from(frozen, 0);
        check_from(&working, 0);
        check_from(&working, random_below(&seed, KEYS));
        frozen->version.holders--;
        cow_collect(&cow, finish_nothing);
    }
    /* A branch must not keep a pointer to a key that has gone. */
    for (uint32_t i = 0; i < KEYS; i++) {
        set_present(&cow, &working, i * 7 % KEYS, false);
        free(keys[i * 7 % KEYS]);
    }
    assert_null(working.root);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_with_a_plain_array_and_leaves_frozen_versions_alone),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}

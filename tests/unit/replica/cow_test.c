#include "tests/unit/core.h"

#define ITEMS 64
#define STRIDE 301 /* so that the items lie on several tables */
#define HELD 6

struct version {
    struct cow_version version;
    struct cow_array array;
    uint64_t expected[ITEMS];
};

static unsigned finished;

static void count_finished(struct cow_version *version)
{
    (void)version;
    finished++;
}

static struct version *freeze(struct cow *cow, const struct version *working)
{
    struct version *frozen = must_copy(working, sizeof *working);
    cow_freeze(cow, &frozen->version);
    return frozen;
}

static void set_item(struct cow *cow, struct version *working, uint32_t item, uint64_t value)
{
    uint64_t *at = cow_array_write(cow, &working->array, item * STRIDE, sizeof *at);
    *at = working->expected[item] = value;
}

static void check_version(const struct version *version)
{
    for (uint32_t i = 0; version && i < ITEMS; i++) {
        const uint64_t *at = cow_array_read(&version->array, i * STRIDE, sizeof *at);
        assert_int_equal(at ? *at : 0, version->expected[i]);
    }
}

TEST(versions_stay_as_frozen_whatever_the_order_of_release)
{
    uint64_t seed = 1;
    struct cow cow = {0};
    struct version working = {0}, *held[HELD] = {0};
    finished = 0;
    for (int step = 0; step < 3000; step++) {
        for (uint32_t writes = random_below(&seed, 4); writes > 0; writes--)
            set_item(&cow, &working, random_below(&seed, ITEMS), random_next(&seed));
        struct version **slot = &held[random_below(&seed, HELD)];
        if (*slot)
            (*slot)->version.holders--;
        *slot = freeze(&cow, &working);
        cow_collect(&cow, count_finished);
        for (int i = 0; i < HELD; i++)
            check_version(held[i]);
    }
    assert_int_equal(finished, 3000 - HELD);
    cow_array_clear(&cow, &working.array);
    for (int i = 0; i < HELD; i++) {
        check_version(held[i]);
        held[i]->version.holders--;
    }
    cow_collect(&cow, count_finished);
    assert_null(cow.newest);
}

TEST(a_version_held_for_long_keeps_only_what_it_can_see)
{
    struct cow cow = {0};
    struct version working = {0};
    set_item(&cow, &working, 0, 1);
    struct version *old = freeze(&cow, &working);
    for (uint64_t value = 2; value < 1000; value++) {
        struct version *brief = freeze(&cow, &working);
        set_item(&cow, &working, 0, value);
        brief->version.holders--;
        cow_collect(&cow, count_finished);
    }
    check_version(old);
    assert_int_equal(old->version.retired.count, 3); /* a page, its table, and the directory */
    old->version.holders--;
    cow_collect(&cow, count_finished);
    cow_array_clear(&cow, &working.array);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(versions_stay_as_frozen_whatever_the_order_of_release),
        cmocka_unit_test(a_version_held_for_long_keeps_only_what_it_can_see),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}

#include "daemon/replica/sketches.h"
#include "tests/unit/core.h"

#define SERIES 3
#define HELD 6
#define STEPS 4000

struct version {
    struct cow_version version;
    struct sketches sketches;
    struct sketch expected[SERIES];
};

static void free_expected(struct cow_version *version)
{
    for (uint32_t id = 0; id < SERIES; id++)
        sketch_free(&((struct version *)version)->expected[id]);
}

static struct version *freeze(struct cow *cow, const struct version *working)
{
    struct version *frozen = must_zalloc(sizeof *frozen);
    frozen->sketches = working->sketches;
    for (uint32_t id = 0; id < SERIES; id++)
        sketch_replace(&frozen->expected[id], sketch_view(&working->expected[id]));
    cow_freeze(cow, &frozen->version);
    return frozen;
}

static void check_version(const struct version *version)
{
    size_t bytes = 0;
    for (uint32_t id = 0; version && id < SERIES; id++) {
        struct text expected = sketch_view(&version->expected[id]);
        assert_true(text_equal(sketches_read(&version->sketches, id), expected));
        bytes += expected.size;
    }
    assert_int_equal(version ? version->sketches.bytes : 0, bytes);
}

/* Series 0 has one value, so each new head makes it small again. */
TEST(versions_keep_their_sketches_while_most_samples_are_appended_in_place)
{
    uint64_t seed = 1;
    struct cow cow = {0};
    struct version working = {0}, *held[HELD] = {0};
    unsigned moves = 0;
    for (int step = 0; step < STEPS; step++) {
        uint32_t id = random_below(&seed, SERIES);
        struct sketch sample = sketch_of_sample(1 + random_below(&seed, 1 + 500 * id), 1);
        const char *before = sketches_read(&working.sketches, id).data;
        sketches_add(&cow, &working.sketches, id, sketch_view(&sample));
        sketch_combine(&working.expected[id], sketch_view(&sample));
        moves += sketches_read(&working.sketches, id).data != before;

        struct version **slot = &held[random_below(&seed, HELD)];
        if (*slot)
            (*slot)->version.holders--;
        *slot = freeze(&cow, &working);
        cow_collect(&cow, free_expected);
        for (int i = 0; i < HELD; i++)
            check_version(held[i]);
    }
    assert_in_range(moves, 1, STEPS / 10);
    for (uint32_t id = 0; id < SERIES; id++)
        sketches_remove(&cow, &working.sketches, id);
    assert_int_equal(working.sketches.capacity, 0);
    sketches_clear(&cow, &working.sketches);
    for (int i = 0; i < HELD; i++)
        held[i]->version.holders--;
    cow_collect(&cow, free_expected);
    free_expected(&working.version);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(versions_keep_their_sketches_while_most_samples_are_appended_in_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Distinct counts against the true number of members. Every case is seeded. */
#include "tests/unit/unit.h"

#include <math.h>
#include <stdio.h>

#include "daemon/base/alloc.h"
#include "daemon/stats/distinct.h"

static void add_member(struct sketch *set, uint64_t round, uint32_t number)
{
    char name[40];
    snprintf(name, sizeof name, "user-%lu-%u", round, number);
    struct sketch member = sketch_of_member(text_of(name));
    sketch_combine(set, sketch_view(&member));
}

/* The union of some sets that overlap, and together have `count` members. */
static struct sketch set_somehow(uint64_t round, uint32_t count, uint64_t *seed)
{
    struct sketch parts[8] = {0};
    uint32_t part_count = 1 + random_below(seed, LENGTH(parts));
    for (uint32_t i = 0; i < count + count / 2; i++)
        add_member(&parts[random_below(seed, 1 + random_below(seed, part_count))], round,
                   i < count ? i : random_below(seed, count));
    for (uint32_t i = part_count - 1; i > 0; i--) {
        sketch_combine(&parts[random_below(seed, i)], sketch_view(&parts[i]));
        sketch_free(&parts[i]);
    }
    return parts[0];
}

TEST(a_small_set_is_counted_exactly)
{
    const uint32_t counts[] = {1, 2, 24, 25, 100, 1000, DISTINCT_EXACT_MAX - 1, DISTINCT_EXACT_MAX};
    uint64_t seed = 1;
    for (uint64_t round = 0; round < 5 * LENGTH(counts); round++) {
        uint32_t count = counts[round % LENGTH(counts)];
        struct sketch set = set_somehow(round, count, &seed);
        assert_true(sketch_is_set(sketch_view(&set)));
        assert_double_is(distinct_count(sketch_view(&set)), count);
        sketch_free(&set);
    }
}

static bool thorough;

TEST(a_large_set_is_counted_within_2_percent)
{
    uint64_t seed = 2, rounds = thorough ? 1000 : 30;
    double worst = 0, squares = 0;
    for (uint64_t round = 0; round < rounds; round++) {
        double growth = pow(thorough ? 1000 : 150, (double)round / (double)(rounds - 1));
        uint32_t count = (uint32_t)((DISTINCT_EXACT_MAX + 1) * growth);
        struct sketch set = set_somehow(round, count, &seed);
        double error = distinct_count(sketch_view(&set)) / count - 1;
        worst = fmax(worst, fabs(error));
        squares += error * error;
        sketch_free(&set);
    }
    double typical = sqrt(squares / (double)rounds);
    print_message("errors: %.2f%% typically, and %.2f%% at worst\n", 100 * typical, 100 * worst);
    assert_true(worst < 0.02 && typical < DISTINCT_STANDARD_ERROR);
}

TEST(any_split_and_any_order_give_the_same_sketch)
{
    static char out[2][SKETCH_MAX_BYTES];
    const uint32_t counts[] = {3, 500, DISTINCT_EXACT_MAX, DISTINCT_EXACT_MAX + 1, 9000, 80000};
    uint64_t seed = 3;
    for (uint64_t round = 0; round < 3 * LENGTH(counts); round++) {
        struct text forms[2];
        for (size_t i = 0; i < 2; i++) {
            struct sketch set = set_somehow(round, counts[round % LENGTH(counts)], &seed);
            forms[i] = distinct_merge(sketch_view(&set), NO_SKETCH, out[i]);
            sketch_free(&set);
        }
        assert_true(text_equal(forms[0], forms[1]));
    }
}

TEST(the_bytes_that_stores_hold_keep_their_meaning)
{
    const uint64_t hash = UINT64_C(0x2d06800538d394c2) >> 2; /* XXH3 of no bytes */
    struct sketch member = sketch_of_member(text_of(""));
    assert_memory_equal(member.bytes, &(uint64_t){hash << 2 | 2}, sizeof hash);
    static char out[SKETCH_MAX_BYTES], registers[3 + 49152] = "\x0b\x03\xc0";
    struct text merged = distinct_merge(sketch_view(&member), NO_SKETCH, out);
    assert_true(
        text_equal(merged, (struct text){"\x07\x0b\x00\x30\xe5\x34\x4e\x01\xa0\x41\x0b", 11}));

    /* Its register is number 0x2d06, which begins at bit 4 of a byte, and its rank there is 1. */
    merged = distinct_merge((struct text){registers, sizeof registers}, sketch_view(&member), out);
    registers[3 + 0x2d06 * 6 / 8] = 1 << 4;
    assert_true(text_equal(merged, (struct text){registers, sizeof registers}));
}

int main(int argc, char **argv)
{
    thorough = argc > 1 && strcmp(argv[1], "--thorough") == 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_set_is_counted_exactly),
        cmocka_unit_test(a_large_set_is_counted_within_2_percent),
        cmocka_unit_test(any_split_and_any_order_give_the_same_sketch),
        cmocka_unit_test(the_bytes_that_stores_hold_keep_their_meaning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

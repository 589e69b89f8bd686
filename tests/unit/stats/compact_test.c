#include <stdio.h>

#include "daemon/base/alloc.h"
#include "daemon/stats/compact.h"
#include "tests/unit/unit.h"

#define FIELDS (sizeof(struct moments) / sizeof(double))
#define BASE_US INT64_C(1800000000000000)

/* Asserts that every bit comes back, and returns the record's size. The reader gets a block of
 * exactly that size, so that a sanitizer sees it if it reads on. */
static size_t round_trip(const struct moments *moments, int64_t base_us)
{
    char bytes[COMPACT_MAX_BYTES];
    size_t size = (size_t)(compact_write(moments, base_us, bytes) - bytes);
    assert_in_range(size, 1, sizeof bytes);
    char *record = memcpy(test_malloc(size), bytes, size);
    struct moments read;
    assert_ptr_equal(compact_read(record, base_us, &read), record + size);
    assert_memory_equal(&read, moments, sizeof read);
    test_free(record);
    return size;
}

static double any_bits(uint64_t *seed)
{
    uint64_t bits = random_next(seed);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double awkward(uint64_t *seed)
{
    const double values[] = {
        0,      1,      0.1,     73.4,   5e-324, 0x1p-1022, 0x1p-149,
        0x1p48, 0x1p53, 0x1p61,  0x1p63, 0x1p64, 1e100,     1e-100,
        1e300,  0.5,    0x1p400, 1e-9,   NAN,    INFINITY,  __builtin_nan("0x123")};
    double value = values[random_below(seed, LENGTH(values))];
    if (isfinite(value) && random_below(seed, 4) == 0)
        value = nextafter(value, random_below(seed, 2) ? INFINITY : 0);
    return random_below(seed, 3) ? value : -value;
}

TEST(any_bits_come_back)
{
    uint64_t seed = 1;
    for (int round = 0; round < 200000; round++) {
        double fields[FIELDS];
        for (size_t i = 0; i < FIELDS; i++)
            fields[i] =
                random_below(&seed, 4) < (uint32_t)round % 5 ? any_bits(&seed) : awkward(&seed);
        struct moments moments;
        memcpy(&moments, fields, sizeof moments);
        round_trip(&moments, round % 3 ? BASE_US : (int64_t)random_next(&seed));
    }
}

/* The reader has a short cut for one sample, which a record that differs in one field must not
 * take. */
TEST(one_sample_with_one_field_changed_comes_back)
{
    uint64_t seed = 2;
    for (size_t round = 0; round < 50000; round++) {
        struct moments moments = moments_of_sample(awkward(&seed), 1);
        round_trip(&moments, 0);
        memcpy((char *)&moments + round % FIELDS * sizeof(double), &(double){awkward(&seed)},
               sizeof(double));
        round_trip(&moments, 0);
    }
}

enum kind {
    PERCENT,
    THOUSANDTHS,
    BYTES,
    CONSTANT,
    FLOAT,
    DOUBLE
};

static double draw(enum kind kind, double level, uint64_t *seed)
{
    double noise = random_unit(seed);
    switch (kind) {
    case PERCENT:
        return (double)((int)(level * 800) + (int)(noise * 200)) / 10;
    case THOUSANDTHS:
        return (double)((int)(level * 4e5) + (int)(noise * 1e5)) / 1000;
    case BYTES:
        return floor(level * 6e10) + floor(noise * 1e8);
    case CONSTANT:
        return floor(level * 1000) / 10;
    case FLOAT:
        return (float)(noise * 700);
    default:
        return noise * 700;
    }
}

/* A series' samples, 10 s apart. */
static struct moments gauge(enum kind kind, int samples, double weight, uint64_t *seed)
{
    struct moments moments = MOMENTS_EMPTY;
    double level = random_unit(seed);
    for (int64_t i = 0; i < samples; i++) {
        struct moments sample = moments_of_sample(draw(kind, level, seed), weight);
        sample.last_us = (double)(BASE_US + i * 10000000 + random_below(seed, 10000000));
        moments_combine(&moments, &sample);
    }
    return moments;
}

TEST(usual_gauges_are_short)
{
    const struct {
        enum kind kind;
        size_t one, six; /* the most bytes on average, for that many samples */
    } cases[] = {{PERCENT, 8, 23},  {THOUSANDTHS, 9, 30}, {BYTES, 12, 37},
                 {CONSTANT, 8, 11}, {FLOAT, 10, 35},      {DOUBLE, 14, 51}};
    enum {
        SERIES = 5000
    };
    uint64_t seed = 3;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        size_t one = 0, six = 0;
        for (int series = 0; series < SERIES; series++) {
            struct moments first = gauge(cases[i].kind, 1, 1, &seed);
            struct moments minute = gauge(cases[i].kind, 6, 1, &seed);
            one += round_trip(&first, BASE_US);
            six += round_trip(&minute, BASE_US);
        }
        assert_in_range(one, SERIES, cases[i].one * SERIES);
        assert_in_range(six, SERIES, cases[i].six * SERIES);
    }
}

TEST(weights_and_summaries_come_back)
{
    const double weights[] = {1, 10, 1 / 0.3, 0.25, 1e-9, 1e15};
    uint64_t seed = 4;
    for (size_t round = 0; round < 20000; round++) {
        struct moments moments = gauge(random_below(&seed, DOUBLE + 1), 1 + (int)(round % 7),
                                       weights[round % LENGTH(weights)], &seed);
        round_trip(&moments, BASE_US);
        struct moments summary =
            moments_of_summary(1 + random_below(&seed, 1000), -random_unit(&seed),
                               random_unit(&seed), INFINITY, -INFINITY);
        round_trip(&summary, BASE_US);
        moments_combine(&moments, &summary);
        round_trip(&moments, BASE_US);
    }
}

static void assert_record(const struct moments *moments, const char *expected)
{
    char bytes[COMPACT_MAX_BYTES], hex[2 * COMPACT_MAX_BYTES + 1];
    size_t size = (size_t)(compact_write(moments, BASE_US, bytes) - bytes);
    for (size_t i = 0; i < size; i++)
        snprintf(hex + 2 * i, 3, "%02x", (uint8_t)bytes[i]);
    assert_string_equal(hex, expected);
    round_trip(moments, BASE_US);
}

/* Archives on disk have these bytes. Between them, the records have every number of the format. */
TEST(the_format_does_not_change)
{
    struct moments moments = moments_of_sample(73.4, 1);
    moments.last_us = (double)(BASE_US + 5);
    assert_record(&moments, "00010abc0b");

    const double samples[] = {71.9, 51.846000000000004, 80.25, 66.1, 70.3};
    for (size_t i = 0; i < LENGTH(samples); i++) {
        struct moments sample = moments_of_sample(samples[i], 1);
        sample.last_us = (double)(BASE_US + 1000);
        moments_combine(&moments, &sample);
    }
    assert_record(&moments, "bd3e03d00fb8ca0805969001de4d877dc0c8a7a00a0202f203a20402");

    const struct moments odd = {
        .count = {10.0 / 3, 1e-17},
        .mean = {-1.0 / 7, -0x3p-60},
        .m2 = {1e30, 1e-30},
        .sum = {2e20, 0x1p-56},
        .min = -1.0 / 3,
        .max = INFINITY,
        .last = 1 / 3e9,
        .last_us = 0.5,
        .weight_excess = 7.7,
    };
    assert_record(
        &odd, "c7df1f7cfdffc389e5c5b206f887e82d028ca39e03a4d99eecaad5aa55abccfbe5d8e9e0c673b6bea8b3"
              "b299cc920c878080808080808008a4a4fa96c0f3a1b8f70134c3c890fdeff5a18512f4dce1fc83fc8bf9"
              "830108e5cc99b3e6cc9901d6aad5aad5aad502c6c3fbaaccd895e901ffffffffffffff0f");
}

TEST(an_unknown_m2_comes_back_with_its_bounds)
{
    for (unsigned bounds = 0; bounds < 4; bounds++) {
        struct extremes extremes = {0.002, 1.5, bounds & MIN_IS_BOUND, bounds & MAX_IS_BOUND};
        struct moments moments = moments_of_histogram(150, 12.345, extremes);
        moments.last_us = BASE_US + 5;
        assert_in_range(round_trip(&moments, BASE_US), 1, 72);
        moments.min = -1e100, moments.max = 1e100;
        assert_in_range(round_trip(&moments, BASE_US), 1, 72);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unknown_m2_comes_back_with_its_bounds),
        cmocka_unit_test(any_bits_come_back),
        cmocka_unit_test(one_sample_with_one_field_changed_comes_back),
        cmocka_unit_test(usual_gauges_are_short),
        cmocka_unit_test(weights_and_summaries_come_back),
        cmocka_unit_test(the_format_does_not_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

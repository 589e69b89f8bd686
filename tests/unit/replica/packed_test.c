#include "daemon/replica/packed.h"
#include "tests/unit/core.h"

#define FIELDS (sizeof(struct moments) / sizeof(double))

/* Each field draws from the first few of these, so that records of every length come up. */
TEST(every_bit_is_read_back)
{
    const double kinds[] = {0,   -0.0, 1,        16777216, 0x1p-149, INFINITY, -INFINITY,
                            NAN, 0.1,  16777217, 0x1p-150, 1e100,    5e-324};
    uint64_t seed = 1;
    struct cow cow = {0};
    for (int round = 0; round < 2000; round++) {
        double rows[64][FIELDS];
        size_t count = 1 + random_below(&seed, round % 2 ? 2 : LENGTH(rows));
        for (size_t field = 0; field < FIELDS; field++) {
            uint32_t choices = 1 + random_below(&seed, LENGTH(kinds));
            for (size_t i = 0; i < count; i++)
                rows[i][field] = kinds[random_below(&seed, choices)];
        }
        /* Times are whole microseconds, and any distance apart. */
        int64_t from_us = round % 3 ? INT64_C(1800000000000000) : -5;
        uint64_t spread_us = UINT64_C(1) << random_below(&seed, 48);
        for (size_t i = 0; i < count; i++)
            rows[i][offsetof(struct moments, last_us) / sizeof(double)] =
                (double)(from_us + (int64_t)(random_next(&seed) % spread_us));
        struct moments moments[LENGTH(rows)];
        memcpy(moments, rows, count * sizeof *moments);
        struct text sketches[LENGTH(rows)];
        for (size_t i = 0; i < count; i++)
            sketches[i] = text_of(&"any bytes will do"[round % 5 ? random_below(&seed, 18) : 17]);
        const struct packed *packed = packed_new(&cow, moments, sketches, count);
        for (size_t i = 0; i < count; i++) {
            struct moments read = packed_read(packed, i);
            assert_memory_equal(&read, rows[i], sizeof read);
            assert_true(text_equal(packed_sketch(packed, i), sketches[i]));
        }
        cow_retire(&cow, packed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_bit_is_read_back)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

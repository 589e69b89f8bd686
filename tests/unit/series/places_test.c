#include "daemon/series/places.h"
#include "tests/unit/unit.h"

#define IDS 2000

/* Each table is used three times, with ids that are dense, sparse or first one and then the other.
 */
TEST(a_table_gives_back_what_was_put_and_is_empty_once_cleared)
{
    for (uint64_t first = 1; first <= 100; first++) {
        uint64_t seed = first;
        struct places places = {0};
        for (int use = 0; use < 3; use++) {
            uint32_t stride = 1u << random_below(&seed, 20), numbers[IDS] = {0}, ids[IDS];
            uint32_t count = 0;
            for (uint32_t left = random_below(&seed, 2 * IDS); left > 0; left--) {
                uint32_t i = random_below(&seed, IDS);
                uint32_t *number = places_at(&places, i * stride, count);
                assert_int_equal(*number, numbers[i]);
                if (*number == 0) {
                    ids[count] = i * stride;
                    numbers[i] = *number = ++count;
                }
            }
            for (uint32_t i = 0; i < IDS; i++)
                assert_int_equal(places_get(&places, i * stride), numbers[i]);
            assert_in_range(places.by_id.count, 0, 16 * (IDS + 1));
            assert_in_range(places.mask, 0, 4 * count + 8);
            places_clear(&places, ids, count);
        }
        places_free(&places);
    }
}

TEST(dense_ids_end_up_in_the_array_whatever_their_order)
{
    struct places places = {0};
    for (uint32_t count = 0; count < IDS; count++)
        *places_at(&places, IDS - 1 - count, count) = count + 1;
    assert_null(places.hashed);
    for (uint32_t id = 0; id < IDS; id++)
        assert_int_equal(places.by_id.at[id], IDS - id);
    places_free(&places);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_gives_back_what_was_put_and_is_empty_once_cleared),
        cmocka_unit_test(dense_ids_end_up_in_the_array_whatever_their_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

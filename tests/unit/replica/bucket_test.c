#include <malloc.h>

#include "daemon/replica/bucket.h"
#include "tests/unit/core.h"

#define IDS 300
#define SECOND_US 1e6

/* What a bucket should hold. */
struct plain {
    struct moments moments[IDS];
    struct sketch sketches[IDS];
};

/* Some ids lie in a later table of the open array. */
static uint32_t id_of(uint32_t series)
{
    return series < IDS - 20 ? series : series + 2 * COW_TABLE_ITEMS;
}

static void clear(struct plain *plain, uint32_t series)
{
    plain->moments[series] = MOMENTS_EMPTY;
    sketch_free(&plain->sketches[series]);
}

static void assert_holds(const struct bucket *bucket, const struct plain *plain)
{
    for (uint32_t series = 0; series < IDS; series++) {
        struct moments read = bucket_read(bucket, id_of(series));
        assert_memory_equal(&read, &plain->moments[series], sizeof read);
        assert_true(text_equal(bucket_sketch(bucket, id_of(series)),
                               sketch_view(&plain->sketches[series])));
    }
}

static struct moments sample_at(uint64_t *seed, double time_us)
{
    struct moments sample = moments_of_sample(random_below(seed, 1000) / 10.0, 1);
    sample.last_us = time_us;
    return sample;
}

static void change(struct cow *cow, struct bucket *bucket, struct plain *plain, uint64_t *seed)
{
    uint32_t series = random_below(seed, IDS), id = id_of(series), what = random_below(seed, 200);
    if (what == 0) {
        bucket_pack(cow, bucket);
    } else if (what < 40) {
        bucket_remove(cow, bucket, &id, 1);
        clear(plain, series);
    } else {
        struct moments sample = sample_at(seed, random_below(seed, 20) * SECOND_US);
        struct sketch sketch = {0};
        if (series > 100 && series < 200 && random_below(seed, 8) == 0)
            sketch = sketch_of_sample(sample.last, 1);
        bucket_add(cow, bucket, id, &sample, sketch_view(&sketch));
        moments_combine(&plain->moments[series], &sample);
        sketch_combine(&plain->sketches[series], sketch_view(&sketch));
    }
}

static void finish_nothing(struct cow_version *version)
{
    (void)version;
}

TEST(a_bucket_and_its_snapshots_have_the_bits_of_a_plain_array)
{
    static struct plain plains[2];
    for (uint64_t round = 1; round <= 100; round++) {
        uint64_t seed = round;
        struct cow cow = {0};
        struct bucket buckets[2] = {0};
        for (uint32_t i = 0; i < 2 * IDS; i++)
            clear(&plains[i / IDS], i % IDS);
        for (int epoch = 0; epoch < 20; epoch++) {
            struct cow_version *version = must_alloc(sizeof *version);
            cow_freeze(&cow, version);
            const struct bucket frozen = buckets[epoch % 2];
            const struct plain before = plains[epoch % 2];
            for (uint32_t left = random_below(&seed, (uint32_t)round * 3); left > 0; left--)
                change(&cow, &buckets[epoch % 2], &plains[epoch % 2], &seed);
            assert_holds(&buckets[epoch % 2], &plains[epoch % 2]);
            for (uint32_t series = 0; series < IDS; series++) {
                struct moments read = bucket_read(&frozen, id_of(series));
                assert_memory_equal(&read, &before.moments[series], sizeof read);
            }
            version->holders = 0;
            cow_collect(&cow, finish_nothing);
        }
        bucket_merge(&cow, &buckets[0], &buckets[1]);
        for (uint32_t series = 0; series < IDS; series++) {
            moments_combine(&plains[0].moments[series], &plains[1].moments[series]);
            sketch_combine(&plains[0].sketches[series], sketch_view(&plains[1].sketches[series]));
        }
        assert_holds(&buckets[0], &plains[0]);
        bucket_retire(&cow, &buckets[0]);
    }
}

#define GAUGES 100000

static void add_to_all(struct cow *cow, struct bucket *bucket, double time_us)
{
    uint64_t seed = (uint64_t)time_us;
    for (uint32_t i = 0; i < GAUGES; i++) {
        struct moments sample = sample_at(&seed, time_us);
        bucket_add(cow, bucket, i * 7919 % GAUGES, &sample, NO_SKETCH);
    }
}

TEST(gauges_that_change_seldom_stay_small)
{
    struct cow cow = {0};
    struct bucket bucket = {0};
    add_to_all(&cow, &bucket, 0);
    assert_in_range(bucket_bytes(&bucket), GAUGES, 10 * GAUGES);
    add_to_all(&cow, &bucket, 9 * SECOND_US);
    assert_in_range(bucket_bytes(&bucket), GAUGES, 25 * GAUGES);
    bucket_retire(&cow, &bucket);
}

static void assert_near_heap(const struct bucket *bucket, size_t before)
{
    size_t taken = mallinfo2().uordblks - before;
    assert_in_range(bucket_bytes(bucket), taken - taken / 10, taken + taken / 10);
}

TEST(the_bytes_of_a_bucket_are_what_it_takes_from_the_heap)
{
    struct cow cow = {0};
    struct bucket bucket = {0};
    size_t before = mallinfo2().uordblks;
    add_to_all(&cow, &bucket, 0);
    add_to_all(&cow, &bucket, SECOND_US);
    if (mallinfo2().uordblks == before) {
        bucket_retire(&cow, &bucket);
        skip(); /* a sanitizer has replaced the allocator */
    }
    assert_near_heap(&bucket, before);
    bucket_pack(&cow, &bucket);
    assert_near_heap(&bucket, before);
    bucket_retire(&cow, &bucket);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bucket_and_its_snapshots_have_the_bits_of_a_plain_array),
        cmocka_unit_test(gauges_that_change_seldom_stay_small),
        cmocka_unit_test(the_bytes_of_a_bucket_are_what_it_takes_from_the_heap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

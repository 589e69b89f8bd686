#include "daemon/native/parser/request.h"

#include "daemon/base/alloc.h"
#include "tests/unit/unit.h"

static struct arena arena;

static struct text pack(const Welford__Request *request)
{
    uint8_t *bytes = arena_alloc(&arena, welford__request__get_packed_size(request));
    return (struct text){(char *)bytes, welford__request__pack(request, bytes)};
}

static struct text random_frame(uint64_t *seed)
{
    static double f64[] = {1.5, -2, 1e100};
    static float f32[] = {3, 4.5F, -6};
    static uint32_t ids[] = {7, 0, 300};
    Welford__Batch *batch = arena_message(&arena, &welford__batch__descriptor);
    batch->number = (uint64_t)random_below(seed, 300) << random_below(seed, 64);
    batch->ids = ids;
    batch->n_ids = random_below(seed, 4);
    batch->column_ids = ids;
    batch->n_column_ids = random_below(seed, 3);
    batch->values = f64;
    batch->n_values = random_below(seed, 4);
    batch->n_runs = random_below(seed, 20) ? random_below(seed, 3) : 70;
    batch->runs = ARENA_ARRAY(&arena, Welford__Run *, batch->n_runs);
    for (size_t i = 0; i < batch->n_runs; i++) {
        Welford__Run *run = batch->runs[i] = arena_message(&arena, &welford__run__descriptor);
        run->id = random_below(seed, 300);
        run->f64 = f64;
        run->n_f64 = random_below(seed, 4);
        run->f32 = f32;
        run->n_f32 = random_below(seed, 4);
        run->weighted_case = random_below(seed, 100) ? 0 : WELFORD__RUN__WEIGHTED_WEIGHT;
    }
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_BATCH;
    request.batch = batch;
    return pack(&request);
}

#define ASSERT_SAME_COLUMN(a, b, column)                                                           \
    do {                                                                                           \
        assert_int_equal((a)->n_##column, (b)->n_##column);                                        \
        if ((a)->n_##column)                                                                       \
            assert_memory_equal((a)->column, (b)->column, (a)->n_##column * sizeof *(a)->column);  \
    } while (0)

static void assert_same_batch(const Welford__Batch *a, const Welford__Batch *b)
{
    assert_int_equal(a->number, b->number);
    assert_int_equal(a->n_runs, b->n_runs);
    assert_int_equal(a->n_tables + a->n_summaries, b->n_tables + b->n_summaries);
    ASSERT_SAME_COLUMN(a, b, ids);
    ASSERT_SAME_COLUMN(a, b, values);
    ASSERT_SAME_COLUMN(a, b, column_ids);
    for (size_t i = 0; i < a->n_runs; i++) {
        assert_int_equal(a->runs[i]->id, b->runs[i]->id);
        assert_int_equal(a->runs[i]->weighted_case, b->runs[i]->weighted_case);
        ASSERT_SAME_COLUMN(a->runs[i], b->runs[i], f64);
        ASSERT_SAME_COLUMN(a->runs[i], b->runs[i], f32);
    }
}

TEST(sound_and_damaged_frames_decode_as_protobuf_c_decodes_them)
{
    uint64_t seed = 1;
    unsigned borrowed = 0, malformed = 0;
    for (int trial = 0; trial < 50000; trial++, arena_reset(&arena)) {
        struct text frame = random_frame(&seed);
        for (unsigned damage = random_below(&seed, 3); damage > 0; damage--)
            ((char *)frame.data)[random_below(&seed, (uint32_t)frame.size)] =
                (char)random_below(&seed, random_below(&seed, 2) ? 40 : 256);
        const Welford__Request *ours = request_unpack(&arena, frame);
        const Welford__Request *theirs = arena_unpack(&arena, &welford__request__descriptor,
                                                      (const uint8_t *)frame.data, frame.size);
        assert_int_equal(!ours, !theirs);
        malformed += !ours;
        if (!ours)
            continue;
        assert_int_equal(ours->body_case, theirs->body_case);
        if (ours->body_case != WELFORD__REQUEST__BODY_BATCH)
            continue;
        assert_same_batch(ours->batch, theirs->batch);
        borrowed += (uintptr_t)ours->batch->values - (uintptr_t)frame.data < frame.size;
    }
    assert_true(borrowed > 10000 && malformed > 1000);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sound_and_damaged_frames_decode_as_protobuf_c_decodes_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

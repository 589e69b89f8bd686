#include <math.h>
#include <sys/wait.h>

#include "tests/unit/client/lib/lib_mock.h"

static struct mock node, other;
static welford *handle;
static welford_series x;
static double zeros[100000];

static void push_batch(double value)
{
    assert_ok(welford_push(handle, x, value));
    assert_int_equal(welford_flush(handle, 0), WELFORD_TIMED_OUT);
}

/* Leaves batch 1 in flight to `node`. */
static int start(void **state __attribute__((unused)))
{
    char servers[80];
    node = mock_listen();
    other = mock_listen();
    snprintf(servers, sizeof servers, "%s, %s", node.address, other.address);
    assert_ok(welford_open(servers, &handle));
    node.handle = other.handle = handle;
    assert_ok(welford_series_open(handle, "x", NULL, &x));
    push_batch(1);
    mock_accept(&node);
    mock_welcome(&node, 5, false, 0);
    mock_hear(&node, DEFINE);
    mock_hear_batch(&node, 1, 1);
    return 0;
}

static int stop(void **state __attribute__((unused)))
{
    welford_close(handle, 0);
    mock_stop(&node);
    mock_stop(&other);
    return 0;
}

TEST(a_resumed_stream_sends_again_what_was_not_counted)
{
    push_batch(2);
    mock_hear_batch(&node, 2, 2);
    Welford__Hello *hello = mock_accept(&node);
    assert_true(hello->store_id == 5 && hello->stream_id == 7);
    mock_welcome(&node, 5, true, 1);
    mock_hear(&node, DEFINE);
    mock_hear_batch(&node, 2, 2);
    mock_ack(&node, 2, 1);
    assert_int_equal(welford_flush(handle, 5000), WELFORD_REFUSED);
    assert_count(handle, ACKNOWLEDGED, 1);
    assert_count(handle, REFUSED_BY_NODE, 1);
    assert_ok(welford_close(handle, 0));
    node.handle = handle = NULL;
    mock_hear(&node, GOODBYE);
}

TEST(another_store_leaves_only_the_written_batches_in_doubt)
{
    mock_accept(&node);
    mock_refuse(&node, REASON(DRAINING)); /* before a Welcome, it says nothing of the stream */
    mock_accept(&node);
    push_batch(2);
    mock_welcome(&node, 6, false, 0);
    mock_hear(&node, DEFINE);
    mock_hear_batch(&node, 1, 2);
    mock_ack(&node, 1, 0);
    assert_int_equal(welford_flush(handle, 5000), WELFORD_IN_DOUBT);
    assert_count(handle, IN_DOUBT, 1);
    assert_ok(welford_flush(handle, 0));
}

TEST(a_drain_moves_the_rest_to_the_next_server_without_doubt)
{
    mock_refuse(&node, REASON(DRAINING));
    mock_accept(&other);
    mock_welcome(&other, 6, false, 0);
    mock_hear(&other, DEFINE);
    mock_hear_batch(&other, 1, 1);
    mock_ack(&other, 1, 0);
    assert_ok(welford_flush(handle, 5000));
}

TEST(garbage_and_false_acknowledgements_settle_nothing)
{
    mock_ack(&node, 9, 0);
    int first = dup(node.peer);
    mock_accept(&node);
    assert_int_equal(write(node.peer, "HTTP/1.1 400", 12), 12);
    mock_accept(&node);
    assert_count(handle, IN_FLIGHT, 1);
    close(first);
}

TEST(a_full_window_refuses_whole_pushes)
{
    assert_ok(welford_set_window_bytes(handle, 2 << 20));
    assert_ok(welford_push_f64(handle, x, zeros, 100000));
    assert_ok(welford_push_f64(handle, x, zeros, 100000));
    assert_int_equal(welford_push_f64(handle, x, zeros, 100000), WELFORD_FULL);
    assert_count(handle, ACCEPTED, 200001);
    assert_string_equal(welford_refusal_at(handle, 0)->reason, "window_full");
    assert_int_equal(welford_refusal_at(handle, 0)->count, 100000);
}

TEST(the_default_window_grows_to_four_large_pushes_and_no_further)
{
    const size_t count = 10 << 20;
    double *large = calloc(count, sizeof *large);
    int taken = 0;
    while (welford_push_f64(handle, x, large, count) == WELFORD_OK)
        assert_true(++taken <= 4);
    assert_true(taken >= 3);
    assert_contains(welford_error(handle), "the window is full");
    free(large);
}

TEST(a_bad_value_is_found_at_any_index)
{
    for (size_t i = 0; i < 37; i++) {
        double wide[37] = {1e100};
        float narrow[37] = {0};
        wide[i] = i % 2 ? NAN : -1.1e100;
        narrow[i] = i % 2 ? NAN : -INFINITY;
        assert_int_equal(welford_push_f64(handle, x, wide, 37), WELFORD_INVALID);
        assert_int_equal(welford_push_f32(handle, x, narrow, 37), WELFORD_INVALID);
    }
    assert_contains(welford_error(handle), "values[36]");
    assert_count(handle, ACCEPTED, 1);
}

TEST(every_kind_of_push_keeps_the_order_of_a_series)
{
    uint64_t seed = 1;
    double next = 2, received = 2, array[50];
    for (int i = 0; i < 40000; i++) {
        uint32_t kind = random_below(&seed, 40), count = 1 + random_below(&seed, 50);
        for (size_t k = 0; kind == 0 && k < count; k++)
            array[k] = next++;
        assert_ok(kind == 0 ? welford_push_f64(handle, x, array, count)
                            : welford_push_weighted(handle, x, next++, kind < 4 ? 2 : 1));
    }
    while (received < next) {
        Welford__Batch *batch = mock_hear(&node, BATCH)->batch;
        for (size_t r = 0; r < batch->n_runs; r++)
            for (size_t k = 0; k < batch->runs[r]->n_f64; k++)
                assert_double_is(batch->runs[r]->f64[k], received++);
        for (size_t k = 0; k < batch->n_values; k++)
            assert_double_is(batch->values[k], received++);
    }
}

/* Sizes around a batch's, after some staged samples, try each edge of the reserved space. */
TEST(arrays_of_weights_and_of_summaries_arrive_whole_and_in_order)
{
    static double values[40000], weights[40000];
    static welford_series series[40000];
    uint64_t seed = 1, number = 1;
    for (int round = 0; round < 60; round++) {
        uint32_t staged = random_below(&seed, 22000), count = 1 + random_below(&seed, 40000);
        uint32_t kinds = 1 + random_below(&seed, 3), received = 0, summaries = 0;
        for (uint32_t i = 0; i < count; i++) {
            values[i] = staged + i;
            weights[i] = 2 + random_below(&seed, kinds);
            series[i] = x;
        }
        for (uint32_t i = 0; i < staged; i++)
            assert_ok(welford_push(handle, x, i));
        assert_ok(welford_push_columns_weighted(handle, &x, values, weights, count, 1));
        assert_ok(
            welford_push_summaries(handle, series, weights, values, zeros, values, values, count));
        welford_flush(handle, 0);
        while (summaries < count) {
            Welford__Batch *batch = mock_hear(&node, BATCH)->batch;
            for (size_t r = 0; r < batch->n_runs; r++)
                for (size_t k = 0; k < batch->runs[r]->n_f64; k++, received++) {
                    assert_double_is(batch->runs[r]->f64[k], received);
                    assert_double_is(batch->runs[r]->weight,
                                     received < staged ? 0 : weights[received - staged]);
                }
            received += (uint32_t)batch->n_values;
            for (size_t k = 0; k < batch->n_summaries; k++)
                assert_double_is(batch->summaries[k]->max, values[summaries++]);
            number = batch->number;
        }
        assert_int_equal(received, staged + count);
        mock_ack(&node, number, 0);
        assert_ok(welford_flush(handle, 5000));
    }
}

TEST(released_series_give_their_ids_away)
{
    for (int i = 0; i < 100000; i++) {
        char name[16];
        welford_series series;
        snprintf(name, sizeof name, "s%d", i);
        assert_ok(welford_series_open(handle, name, NULL, &series));
        assert_true(series % CONNECTION_MAX_IDS < 10000);
        assert_ok(welford_series_release(handle, series));
        assert_int_equal(welford_push(handle, series, 1), WELFORD_INVALID);
    }
}

TEST(a_forked_child_leaves_the_stream_alone)
{
    int status;
    if (fork() == 0)
        _exit(welford_push(handle, x, 9) != WELFORD_FORKED || welford_close(handle, 1000));
    wait(&status);
    assert_int_equal(status, 0);
    push_batch(2);
    mock_hear_batch(&node, 2, 2);
}

int main(void)
{
#define CASE(name) cmocka_unit_test_setup_teardown(name, start, stop)
    const struct CMUnitTest tests[] = {
        CASE(a_resumed_stream_sends_again_what_was_not_counted),
        CASE(another_store_leaves_only_the_written_batches_in_doubt),
        CASE(a_drain_moves_the_rest_to_the_next_server_without_doubt),
        CASE(garbage_and_false_acknowledgements_settle_nothing),
        CASE(a_full_window_refuses_whole_pushes),
        CASE(the_default_window_grows_to_four_large_pushes_and_no_further),
        CASE(a_bad_value_is_found_at_any_index),
        CASE(every_kind_of_push_keeps_the_order_of_a_series),
        CASE(arrays_of_weights_and_of_summaries_arrive_whole_and_in_order),
        CASE(released_series_give_their_ids_away),
        CASE(a_forked_child_leaves_the_stream_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

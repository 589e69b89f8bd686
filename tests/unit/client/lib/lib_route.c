/* A handle with three servers, on a clock that moves only when a test says so. */
#include <math.h>
#include <time.h>

#include "client/lib/stream.h"
#include "tests/unit/client/lib/lib_mock.h"

#define MIB ((size_t)1 << 20)

static struct mock ash, birch, cedar;
static welford *handle;
static welford_series x;
static int64_t now_ms = 1000000;
static double zeros[10000];

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __wrap_clock_gettime(clockid_t clock __attribute__((unused)), struct timespec *now)
{
    *now = (struct timespec){now_ms / 1000, now_ms % 1000 * 1000000};
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void pass_ms(int64_t ms)
{
    now_ms += ms;
    welford_poll(handle);
}

#define await_count(name, n) await_counter(WELFORD_COUNT_##name, n)
static void await_counter(welford_counter counter, uint64_t count)
{
    for (int turn = 0; turn < 10000 && welford_count(handle, counter) != count; turn++) {
        poll(NULL, 0, turn > 0);
        welford_poll(handle);
    }
    assert_int_equal(welford_count(handle, counter), count);
}

static bool was_dialled(const struct mock *mock)
{
    return poll(&(struct pollfd){mock->listener, POLLIN, 0}, 1, 0) == 1;
}

static void push_batch(double value)
{
    assert_ok(welford_push(handle, x, value));
    assert_int_equal(welford_flush(handle, 0), WELFORD_TIMED_OUT);
}

static void open_new_stream(struct mock *mock, uint64_t store)
{
    assert_int_equal(mock_accept(mock)->stream_id, 0);
    mock_welcome(mock, store, false, 0);
}

/* Pushes until the window is full, while `reader` takes all that it is sent and says nothing.
 * Returns the bytes of the samples that were accepted. */
static size_t fill_window(const struct mock *reader)
{
    static char ignored[1 << 20];
    size_t bytes = 0;
    for (; welford_push_f64(handle, x, zeros, 10000) == WELFORD_OK; bytes += sizeof zeros)
        while (recv(reader->peer, ignored, sizeof ignored, MSG_DONTWAIT) > 0)
            continue;
    return bytes;
}

/* Leaves batch 1, with the value 1, in flight to ash, whose store is 5. */
static int start(void **state __attribute__((unused)))
{
    char servers[120];
    ash = mock_listen();
    birch = mock_listen();
    cedar = mock_listen();
    snprintf(servers, sizeof servers, "%s,%s,%s", ash.address, birch.address, cedar.address);
    assert_ok(welford_open(servers, &handle));
    ash.handle = birch.handle = cedar.handle = handle;
    assert_ok(welford_series_open(handle, "x", NULL, &x));
    push_batch(1);
    open_new_stream(&ash, 5);
    mock_hear(&ash, DEFINE);
    mock_hear_batch(&ash, 1, 1);
    return 0;
}

static int stop(void **state __attribute__((unused)))
{
    welford_close(handle, 0);
    mock_stop(&ash);
    mock_stop(&birch);
    mock_stop(&cedar);
    return 0;
}

/* Strands what ash holds, and has birch acknowledge the value 2. */
static void move_to_birch(void)
{
    uint64_t stranded = welford_count(handle, WELFORD_COUNT_IN_FLIGHT);
    pass_ms(STREAM_STALL_MS);
    open_new_stream(&birch, 6);
    await_count(STRANDED, stranded);
    push_batch(2);
    mock_hear(&birch, DEFINE);
    mock_hear_batch(&birch, 1, 2);
    mock_ack(&birch, 1, 0);
    await_count(ACKNOWLEDGED, 1);
}

TEST(a_server_that_keeps_acknowledging_is_not_left)
{
    for (uint64_t number = 1; number < 5; number++) {
        push_batch(1);
        pass_ms(STREAM_STALL_MS - 1);
        mock_ack(&ash, number, 0);
        await_count(ACKNOWLEDGED, number);
    }
    assert_false(was_dialled(&birch));
}

TEST(a_pause_of_the_program_is_no_stall_of_the_server)
{
    mock_ack(&ash, 1, 0);
    await_count(ACKNOWLEDGED, 1);
    now_ms += 3600000;
    push_batch(2);
    welford_poll(handle);
    assert_false(was_dialled(&birch));
}

TEST(a_flush_waits_for_stranded_samples_and_names_their_server)
{
    move_to_birch();
    assert_int_equal(welford_flush(handle, 0), WELFORD_TIMED_OUT);
    assert_contains(welford_error(handle), ash.address);
    assert_int_equal(welford_count_pending(handle, WELFORD_COUNT_ACCEPTED, 2, true), 1);
    assert_int_equal(welford_count_pending(handle, WELFORD_COUNT_ACCEPTED, 2, false), 0);
    mock_ack(&ash, 1, 0);
    mock_hear(&ash, GOODBYE);
    assert_ok(welford_flush(handle, 0));
    push_batch(3);
    mock_hear_batch(&birch, 2, 3);
}

TEST(pending_counts_only_what_came_first)
{
    push_batch(2);
    assert_ok(welford_push(handle, x, 3));
    assert_int_equal(welford_push(handle, x, NAN), WELFORD_INVALID);
    mock_ack(&ash, 1, 0);
    await_count(ACKNOWLEDGED, 1);
    for (uint64_t first = 1; first <= 3; first++)
        assert_int_equal(welford_count_pending(handle, WELFORD_COUNT_ACCEPTED, first, true),
                         first - 1);
    assert_int_equal(welford_count_pending(handle, WELFORD_COUNT_INVALID, 0, true), 0);
    assert_int_equal(welford_count_pending(handle, WELFORD_COUNT_INVALID, 1, true), 1);
}

TEST(a_store_that_returns_gets_only_what_it_had_not_counted)
{
    push_batch(7);
    mock_hear_batch(&ash, 2, 7);
    move_to_birch();
    shutdown(ash.peer, SHUT_RDWR);
    pass_ms(100);
    pass_ms(100);
    assert_int_equal(mock_accept(&ash)->store_id, 5);
    mock_welcome(&ash, 5, true, 1);
    mock_hear(&ash, DEFINE);
    mock_hear_batch(&ash, 2, 7);
    mock_ack(&ash, 2, 0);
    mock_hear(&ash, GOODBYE);
    assert_ok(welford_flush(handle, 0));
    assert_count(handle, ACKNOWLEDGED, 3);
}

TEST(a_server_that_drains_hands_its_stranded_samples_over)
{
    move_to_birch();
    mock_refuse(&ash, REASON(DRAINING));
    mock_hear_batch(&birch, 2, 1);
}

TEST(after_the_retry_time_and_a_last_try_stranded_samples_are_in_doubt)
{
    move_to_birch();
    pass_ms(59999);
    assert_false(was_dialled(&ash));
    pass_ms(1);
    assert_int_equal(mock_accept(&ash)->store_id, 5);
    assert_count(handle, IN_DOUBT, 0);
    pass_ms(3000);
    assert_int_equal(welford_flush(handle, 0), WELFORD_IN_DOUBT);
    assert_count(handle, IN_DOUBT, 1);
    assert_count(handle, STRANDED, 0);
}

TEST(what_the_last_try_finds_uncounted_goes_to_the_leader)
{
    move_to_birch();
    pass_ms(3600000);
    mock_accept(&ash);
    mock_welcome(&ash, 5, true, 0);
    mock_hear_batch(&birch, 2, 1);
    assert_count(handle, IN_DOUBT, 0);
}

TEST(a_silent_second_server_is_passed_and_told_goodbye_when_it_wakes)
{
    pass_ms(STREAM_STALL_MS);
    mock_accept(&birch);
    assert_false(was_dialled(&cedar));
    pass_ms(NEXT_SERVER_MS);
    open_new_stream(&cedar, 7);
    await_count(STRANDED, 1);
    mock_welcome(&birch, 6, false, 0);
    mock_hear(&birch, GOODBYE);
    push_batch(2);
    mock_hear(&cedar, DEFINE);
    mock_hear_batch(&cedar, 1, 2);
}

TEST(a_store_is_resumed_at_another_address)
{
    pass_ms(STREAM_STALL_MS);
    open_new_stream(&birch, 5);
    mock_hear(&birch, GOODBYE);
    assert_int_equal(mock_accept(&birch)->stream_id, 7);
    mock_welcome(&birch, 5, true, 1);
    await_count(ACKNOWLEDGED, 1);
}

TEST(a_stranded_series_keeps_its_id)
{
    move_to_birch();
    assert_ok(welford_series_release(handle, x));
    for (int i = 0; i < 30000; i++) {
        char name[16];
        welford_series series;
        snprintf(name, sizeof name, "s%d", i);
        assert_ok(welford_series_open(handle, name, NULL, &series));
        assert_int_not_equal(series_id(series), series_id(x));
        assert_ok(welford_series_release(handle, series));
    }
}

TEST(the_default_window_stretches_for_a_failover_and_strands_only_its_own_size)
{
    assert_in_range(fill_window(&ash), 250 * MIB, 256 * MIB);
    assert_in_range(welford_count(handle, WELFORD_COUNT_IN_FLIGHT) * sizeof(double), 31 * MIB,
                    33 * MIB);
}

TEST(stranded_samples_leave_a_set_window_to_the_next_server)
{
    assert_ok(welford_set_window_bytes(handle, 4 * MIB));
    assert_in_range(fill_window(&ash), 3 * MIB, 4 * MIB);
    pass_ms(STREAM_STALL_MS);
    open_new_stream(&birch, 6);
    await_count(RECONNECTS, 1);
    assert_in_range(fill_window(&birch), 3 * MIB, 4 * MIB);
}

int main(void)
{
#define CASE(name) cmocka_unit_test_setup_teardown(name, start, stop)
    const struct CMUnitTest tests[] = {
        CASE(a_server_that_keeps_acknowledging_is_not_left),
        CASE(a_pause_of_the_program_is_no_stall_of_the_server),
        CASE(a_flush_waits_for_stranded_samples_and_names_their_server),
        CASE(pending_counts_only_what_came_first),
        CASE(a_store_that_returns_gets_only_what_it_had_not_counted),
        CASE(a_server_that_drains_hands_its_stranded_samples_over),
        CASE(after_the_retry_time_and_a_last_try_stranded_samples_are_in_doubt),
        CASE(what_the_last_try_finds_uncounted_goes_to_the_leader),
        CASE(a_silent_second_server_is_passed_and_told_goodbye_when_it_wakes),
        CASE(a_store_is_resumed_at_another_address),
        CASE(a_stranded_series_keeps_its_id),
        CASE(the_default_window_stretches_for_a_failover_and_strands_only_its_own_size),
        CASE(stranded_samples_leave_a_set_window_to_the_next_server),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

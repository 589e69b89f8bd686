/* The times of libwelford-mpi.so, on clocks that the test moves. */
#include <pthread.h>

#include "client/mpi/slices.h"
#include "tests/unit/unit.h"

#define US INT64_C(1000)
#define MS (1000 * US)

static int64_t wall_ns = 1000000 * MS, cpu_ns = MS;
static struct slices slices;

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    int64_t ns = clock == CLOCK_MONOTONIC ? wall_ns : cpu_ns;
    *now = (struct timespec){ns / (1000 * MS), ns % (1000 * MS)};
    return 0;
}

static void work(int64_t ns)
{
    wall_ns += ns;
    cpu_ns += ns;
}

static void call(bool is_poll, bool in_vain, int64_t ns)
{
    waits_enter(is_poll);
    work(ns);
    waits_leave(in_vain);
}

static int64_t waited_ns(int64_t span_ns, int64_t stopped_ns)
{
    static struct waits_reading readings[WAITS_MAX_THREADS];
    return slices_waited_ns(&slices, readings, waits_read(readings, wall_ns), span_ns, stopped_ns);
}

TEST(a_wait_shows_while_it_lasts_and_counts_once)
{
    work(40 * MS);
    waits_enter(false);
    call(false, false, 60 * MS);
    assert_int_equal(waited_ns(100 * MS, 0), 60 * MS);
    work(30 * MS);
    waits_leave(false);
    work(70 * MS);
    assert_int_equal(waited_ns(100 * MS, 0), 30 * MS);
}

TEST(a_spin_is_waiting_and_work_between_polls_is_not)
{
    for (int i = 0; i < 10; i++, work(US))
        call(true, i < 9, US);
    assert_int_equal(waited_ns(100 * MS, 0), 19 * US);
    for (int64_t gap_ns = 10 * US; gap_ns <= 10 * MS; gap_ns *= 10) {
        for (int i = 0; i < 10; i++, work(gap_ns))
            call(true, true, US);
        assert_int_equal(waited_ns(100 * MS, 0), 10 * US);
    }
}

TEST(a_sleep_is_waiting_only_after_a_poll_in_vain)
{
    for (int in_vain = 0; in_vain <= 1; in_vain++) {
        work(MS);
        for (int i = 0; i < 10; i++, wall_ns += MS)
            call(true, in_vain, US);
        assert_int_equal(waited_ns(100 * MS, 0), 10 * US + in_vain * 9 * MS);
    }
}

TEST(a_sleep_longer_than_a_span_is_carried_over)
{
    work(MS);
    call(true, true, 0);
    wall_ns += 150 * MS;
    call(true, false, 0);
    assert_int_equal(waited_ns(100 * MS, 0), 100 * MS);
    assert_int_equal(waited_ns(100 * MS, 0), 50 * MS);
}

TEST(a_stop_inside_a_call_is_not_waiting)
{
    call(false, false, 3000 * MS);
    assert_int_equal(waited_ns(3000 * MS, 2900 * MS), 100 * MS);
    assert_int_equal(waited_ns(100 * MS, 0), 0);
}

static void *wait_briefly(void *unused)
{
    call(false, false, 10 * US);
    return unused;
}

TEST(threads_are_averaged_and_their_slots_reused)
{
    call(false, false, 40 * MS);
    for (int i = 0; i < 2000; i++) {
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, wait_briefly, NULL), 0);
        pthread_join(thread, NULL);
    }
    assert_int_equal(waited_ns(100 * MS, 0), (40 + 20) / 2 * MS);
    call(false, false, 40 * MS);
    assert_int_equal(waited_ns(100 * MS, 0), 40 * MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_shows_while_it_lasts_and_counts_once),
        cmocka_unit_test(a_spin_is_waiting_and_work_between_polls_is_not),
        cmocka_unit_test(a_sleep_is_waiting_only_after_a_poll_in_vain),
        cmocka_unit_test(a_sleep_longer_than_a_span_is_carried_over),
        cmocka_unit_test(a_stop_inside_a_call_is_not_waiting),
        cmocka_unit_test(threads_are_averaged_and_their_slots_reused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

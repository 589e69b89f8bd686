/* The linker sends the library's allocations, socket calls and clock here. */
#include <time.h>

#include "tests/unit/client/lib/lib_mock.h"

static unsigned calls;
static time_t seconds = 1;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define COUNTED(type, name, parameters, arguments)                                                 \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        calls++;                                                                                   \
        return __real_##name arguments;                                                            \
    }
COUNTED(void *, malloc, (size_t size), (size))
COUNTED(void *, realloc, (void *old, size_t size), (old, size))
COUNTED(int, connect, (int fd, void *to, socklen_t size), (fd, to, size))
COUNTED(ssize_t, send, (int fd, void *data, size_t size, int flags), (fd, data, size, flags))
COUNTED(ssize_t, recv, (int fd, void *data, size_t size, int flags), (fd, data, size, flags))

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    calls += clock != CLOCK_MONOTONIC_COARSE;
    *now = (struct timespec){seconds, 0};
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

TEST(a_push_calls_nothing_until_the_buffer_is_old)
{
    struct mock node = mock_listen();
    welford *handle;
    welford_series x, columns[2];
    double values[40] = {0}, weights[] = {2, 3};
    assert_ok(welford_open(node.address, &handle));
    assert_ok(welford_series_open(handle, "x", NULL, &x));
    assert_ok(welford_series_open(handle, "a", NULL, &columns[0]));
    assert_ok(welford_series_open(handle, "b", NULL, &columns[1]));
    assert_ok(welford_push(handle, x, 1));
    calls = 0;
    for (int i = 0; i < 100; i++) {
        assert_ok(welford_push(handle, x, i));
        assert_ok(welford_push_weighted(handle, x, i, 2));
        assert_ok(welford_push_f64(handle, x, values, 40));
        assert_ok(welford_push_interleaved(handle, &x, values, 1));
        assert_ok(welford_push_columns_f64(handle, columns, values, 2, 2, 2));
        assert_ok(welford_push_columns_weighted(handle, columns, values, weights, 1, 2));
        assert_ok(welford_push_summary(handle, x, 2, 1, 0, NULL, NULL));
        assert_ok(welford_push_named(handle, "x", NULL, i));
    }
    assert_int_equal(calls, 0);
    seconds++;
    assert_ok(welford_push(handle, x, 1));
    assert_true(calls > 0);
    welford_close(handle, 0);
    mock_stop(&node);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_push_calls_nothing_until_the_buffer_is_old),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

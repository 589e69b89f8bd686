#include "tests/unit/stats/neon_proxy.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/unit.h"

#ifndef NEON_RUNNER
#define QEMU NULL
#define NEON_RUNNER NULL
#endif

static FILE *requests, *replies;
static pid_t runner;

static bool call(enum neon_call which, const void *values, size_t value_size, size_t rows,
                 size_t columns, size_t stride, struct moments *into)
{
    size_t count = rows && columns ? (rows - 1) * stride + columns : rows;
    struct neon_request request = {
        which, rows, columns, stride, (uintptr_t)values % 16, count * value_size};
    bool accepted;
    assert_int_equal(fwrite(&request, sizeof request, 1, requests), 1);
    assert_int_equal(fwrite(into, sizeof *into, columns, requests), columns);
    assert_int_equal(fwrite(values, value_size, count, requests), count);
    assert_int_equal(fflush(requests), 0);
    assert_int_equal(fread(&accepted, sizeof accepted, 1, replies), 1);
    assert_int_equal(fread(into, sizeof *into, columns, replies), columns);
    return accepted;
}

static bool f64(const double *values, size_t count, struct moments *into)
{
    return call(NEON_F64, values, sizeof *values, count, 1, 1, into);
}

static bool f32(const float *values, size_t count, struct moments *into)
{
    return call(NEON_F32, values, sizeof *values, count, 1, 1, into);
}

static bool columns_f64(const double *values, size_t rows, size_t columns, size_t stride,
                        struct moments *into)
{
    return call(NEON_COLUMNS_F64, values, sizeof *values, rows, columns, stride, into);
}

static bool columns_f32(const float *values, size_t rows, size_t columns, size_t stride,
                        struct moments *into)
{
    return call(NEON_COLUMNS_F32, values, sizeof *values, rows, columns, stride, into);
}

static struct bin_range find_bins(enum neon_call which, const void *values, size_t value_size,
                                  size_t count, struct shifts shifts, int32_t *bins)
{
    struct moments unused;
    call(which, values, value_size, count, 0, shifts.negative | (size_t)shifts.positive << 8,
         &unused);
    assert_int_equal(fread(bins, sizeof *bins, count, replies), count);
    struct bin_range range;
    assert_int_equal(fread(&range, sizeof range, 1, replies), 1);
    return range;
}

static struct bin_range bins_f64(const double *values, size_t count, struct shifts shifts,
                                 int32_t *bins)
{
    return find_bins(NEON_BINS_F64, values, sizeof *values, count, shifts, bins);
}

static struct bin_range bins_f32(const float *values, size_t count, struct shifts shifts,
                                 int32_t *bins)
{
    return find_bins(NEON_BINS_F32, values, sizeof *values, count, shifts, bins);
}

void neon_proxy_combine(struct moments *into, const struct moments *newer)
{
    call(NEON_COMBINE, newer, sizeof *newer, 1, 1, 1, into);
}

bool neon_proxy_self_check(void)
{
    struct moments unused = MOMENTS_EMPTY;
    return call(NEON_SELF_CHECK, "", 1, 0, 1, 1, &unused);
}

const struct fold *neon_proxy_start(void)
{
    static const struct fold proxy = {"neon (qemu)", f64,      f32,     columns_f64,
                                      columns_f32,   bins_f64, bins_f32};
    char *arguments[] = {QEMU, NEON_RUNNER, NULL};
    if (!arguments[0])
        return NULL;

    int down[2], up[2];
    assert_int_equal(pipe2(down, O_CLOEXEC), 0);
    assert_int_equal(pipe2(up, O_CLOEXEC), 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, down[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, up[1], STDOUT_FILENO);
    assert_int_equal(posix_spawn(&runner, arguments[0], &actions, NULL, arguments, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    close(down[0]);
    close(up[1]);
    requests = fdopen(down[1], "w");
    replies = fdopen(up[0], "r");
    return &proxy;
}

void neon_proxy_stop(void)
{
    fclose(requests);
    fclose(replies);
    waitpid(runner, NULL, 0);
}

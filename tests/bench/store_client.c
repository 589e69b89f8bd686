/* store_client SERVER SERIES SAMPLES FLUSHES: that many times, pushes SAMPLES ones, spread in turn
 * over the series, and flushes. Prints the seconds of each, from the first push to the last Ack. */
#include <stdio.h>
#include <stdlib.h>
#include <welford.h>

#include "tests/bench/clocks.h"

#define BLOCK 32000

static welford *handle;

static void check(welford_status status)
{
    if (status != WELFORD_OK) {
        fprintf(stderr, "%s\n", welford_error(handle));
        exit(1);
    }
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    size_t series_count = strtoul(argv[2], NULL, 10), samples = strtoul(argv[3], NULL, 10);
    if (series_count == 0 || BLOCK % series_count != 0)
        return 2;
    check(welford_open(argv[1], &handle));
    check(welford_set_block_ms(handle, WELFORD_FOREVER));
    check(welford_connect(handle, WELFORD_FOREVER));

    static welford_series series[BLOCK];
    static double values[BLOCK];
    for (size_t i = 0; i < BLOCK; i++) {
        char name[32];
        snprintf(name, sizeof name, "bench.series.%zu", i % series_count);
        check(welford_series_open(handle, name, NULL, &series[i]));
        values[i] = 1;
    }
    for (size_t flushes = strtoul(argv[4], NULL, 10); flushes > 0; flushes--) {
        double start = seconds_on(CLOCK_MONOTONIC);
        for (size_t left = samples, count; left > 0; left -= count) {
            count = left < BLOCK ? left : BLOCK;
            check(series_count == 1 ? welford_push_f64(handle, series[0], values, count)
                                    : welford_push_interleaved(handle, series, values, count));
        }
        check(welford_flush(handle, WELFORD_FOREVER));
        printf("%.9f\n", seconds_on(CLOCK_MONOTONIC) - start);
    }
    return welford_close(handle, WELFORD_FOREVER) != WELFORD_OK;
}

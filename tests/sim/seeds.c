#include "tests/sim/seeds.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char report[96];
static size_t report_size;

/* A sanitizer then ends the program by SIGABRT, as assert does. */
__attribute__((visibility("default"))) const char *__asan_default_options(void)
{
    return "abort_on_error=1";
}

__attribute__((visibility("default"))) const char *__ubsan_default_options(void)
{
    return "abort_on_error=1";
}

struct seeds seeds_range(uint64_t usual_count)
{
    const char *seed = getenv("WELFORD_SEED"), *count = getenv("WELFORD_SEEDS");
    uint64_t first = seed ? strtoull(seed, NULL, 10) : 1;
    if (count && usual_count > 1)
        return (struct seeds){first, first + strtoull(count, NULL, 10)};
    return (struct seeds){first, first + (seed ? 1 : usual_count)};
}

void seeds_check_reached(const char *const *names, const uint64_t *reached, size_t count)
{
    for (size_t i = 0; i < count; i++)
        print_message("%12" PRIu64 " %s\n", reached[i], names[i]);
    for (size_t i = 0; i < count; i++)
        if (reached[i] == 0)
            fail_msg("no schedule reached %s", names[i]);
}

static void report_seed(int signal_number)
{
    (void)signal_number;
    (void)!write(STDERR_FILENO, report, report_size);
}

void seed_begin(uint64_t seed)
{
    report_size = (size_t)snprintf(
        report, sizeof report, "to run it again: WELFORD_SEED=%" PRIu64 " WELFORD_TRACE=1\n", seed);
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = report_seed}, NULL);
}

void seed_end(void)
{
    report_size = 0;
}

int seed_teardown(void **state)
{
    (void)state;
    report_seed(0);
    seed_end();
    return 0;
}

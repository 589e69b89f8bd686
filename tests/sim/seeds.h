/* Which seeds a test runs, and the seed's report when one fails.
 *
 *   WELFORD_SEED=N    runs that seed alone
 *   WELFORD_SEEDS=N   runs N seeds in each test that takes many, from WELFORD_SEED on
 *   WELFORD_TRACE=1   prints the timeline */
#pragma once

#include "tests/unit/unit.h"

struct seeds {
    uint64_t next, end;
};

struct seeds seeds_range(uint64_t usual_count);

#define FOR_SEEDS(seed, usual_count)                                                               \
    for (uint64_t seed = seeds_range(usual_count).next, end_ = seeds_range(usual_count).end;       \
         (seed) < end_; (seed)++)

/* Prints how often the seeds reached each case, and fails if they missed one. */
void seeds_check_reached(const char *const *names, const uint64_t *reached, size_t count);
#define CASE_NAME(name) #name,

/* Between these two calls, a failed assertion of any kind prints the seed. */
void seed_begin(uint64_t seed);
void seed_end(void);

int seed_teardown(void **state);
#define SIM_TEST(name) cmocka_unit_test_teardown(name, seed_teardown)

/* The program's argument, if any, is a pattern for the tests to run. */
#define SIM_RUN(tests, argv)                                                                       \
    (cmocka_set_test_filter((argv)[1]), cmocka_run_group_tests(tests, NULL, NULL))

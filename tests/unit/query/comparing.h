/* Compares hosts that a test made up, as the groups "0000", "0001" and so on. */
#pragma once

#include <stdio.h>

#include "daemon/query/compare.h"
#include "daemon/stats/sketch.h"
#include "tests/unit/unit.h"

#define MAX_GROUPS 1000

struct outcome {
    Welford__Comparison comparison;
    enum verdict verdicts[MAX_GROUPS]; /* in the order of the hosts */
    size_t first;                      /* the group that is listed first */
};

static inline struct statistic statistic_named(const char *name)
{
    struct statistic statistic;
    assert_true(statistic_parse(text_of(name), &statistic, &(struct error){0}));
    return statistic;
}

/* The estimate of a host with one series, which was there for `presence` of ten minutes. Its value
 * is NaN if the host has no such statistic. */
static inline struct estimate estimate_host(struct statistic statistic,
                                            const struct moments *moments, struct text sketch,
                                            double presence, struct arena *arena)
{
    struct evidence evidence = {moments, sketch, moments->last, .seconds = 600};
    parts_add(&evidence.parts, moments, presence);
    struct estimate estimate;
    if (!estimate_make(&estimate, statistic, &evidence, arena))
        estimate = (struct estimate){.value = {NAN, 0}};
    return estimate;
}

/* Leaves out hosts whose value is NaN. The outcome is valid until the next call. */
static inline const struct outcome *compare_estimates(const struct estimate *estimates,
                                                      size_t count, const Welford__Compare *options)
{
    static struct group groups[MAX_GROUPS];
    static struct standing standings[MAX_GROUPS];
    static struct outcome outcome;
    static struct arena arena;
    size_t known = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (!groups[i].key) {
            char name[16];
            snprintf(name, sizeof name, "%04u", i);
            groups[i].key = key_place(must_alloc(key_bytes(text_of(name))), text_of(name), i);
        }
        outcome.verdicts[i] = VERDICT_USUAL;
        if (!isnan(estimates[i].value.hi))
            standings[known++] = (struct standing){&groups[i], .estimate = &estimates[i]};
    }
    arena_reset(&arena);
    welford__comparison__init(&outcome.comparison);
    compare_groups(standings, known, options ? options : &(Welford__Compare)WELFORD__COMPARE__INIT,
                   &outcome.comparison, &arena);
    for (size_t i = 0; i < known; i++)
        outcome.verdicts[standings[i].group - groups] = standings[i].verdict;
    outcome.first = known ? (size_t)(standings[0].group - groups) : 0;
    return &outcome;
}

/* Compares the means. */
static inline const struct outcome *compare_moments(const struct moments *moments, size_t count,
                                                    const Welford__Compare *options)
{
    static struct estimate estimates[MAX_GROUPS];
    struct statistic mean = {.kind = STATISTIC_MEAN};
    for (size_t i = 0; i < count; i++)
        estimates[i] = estimate_host(mean, &moments[i], NO_SKETCH, 1, NULL);
    return compare_estimates(estimates, count, options);
}

/* Compares moments that a test made up, as the groups "0000", "0001" and so on. */
#pragma once

#include <stdio.h>

#include "daemon/query/compare.h"
#include "tests/unit/unit.h"

#define MAX_GROUPS 1000

struct outcome {
    Welford__Comparison comparison;
    enum verdict verdicts[MAX_GROUPS]; /* in the order of the moments */
    size_t first;                      /* the group that is listed first */
};

/* The outcome is valid until the next call. */
static inline const struct outcome *compare_moments(const struct moments *moments, size_t count,
                                                    const Welford__Compare *options)
{
    static struct group groups[MAX_GROUPS];
    static struct standing standings[MAX_GROUPS];
    static struct outcome outcome;
    static struct arena arena;
    for (uint32_t i = 0; i < count; i++) {
        if (!groups[i].key) {
            char name[16];
            snprintf(name, sizeof name, "%04u", i);
            groups[i].key = key_place(must_alloc(key_bytes(text_of(name))), text_of(name), i);
        }
        groups[i].moments = moments[i];
    }
    arena_reset(&arena);
    welford__comparison__init(&outcome.comparison);
    compare_groups(groups, count, options ? options : &(Welford__Compare)WELFORD__COMPARE__INIT,
                   standings, &outcome.comparison, &arena);
    for (size_t i = 0; i < count; i++)
        outcome.verdicts[standings[i].group - groups] = standings[i].verdict;
    outcome.first = (size_t)(standings[0].group - groups);
    return &outcome;
}

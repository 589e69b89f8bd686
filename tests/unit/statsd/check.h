/* Assertions on what a receiver took. Series are named as name{key=value,...}. */
#pragma once

#include "tests/unit/daemon/core.h"
#include "tests/unit/statsd/receiver.h"

#define ROOMY 1000000

static inline const struct moments *series_of(const struct receiver *receiver, const char *series)
{
    const char *key = receiver->seal->keys.at;
    for (size_t i = 0; i < receiver->seal->moments.count; i++, key += strlen(key) + 1)
        if (strcmp(KEY_EXCERPT(text_of(key)), series) == 0)
            return &receiver->seal->moments.at[i];
    fail_msg("no series %s", series);
    return NULL;
}

#define assert_series(receiver, series, its_count, its_sum, its_last)                              \
    do {                                                                                           \
        assert_double_is(series_of(receiver, series)->count.hi, its_count);                        \
        assert_double_is(series_of(receiver, series)->sum.hi, its_sum);                            \
        assert_double_is(series_of(receiver, series)->last, its_last);                             \
    } while (0)

static inline uint64_t refused_for(const struct receiver *receiver, reason_t reason)
{
    return receiver->intake.refusals ? receiver->intake.refusals->reasons[reason].count : 0;
}

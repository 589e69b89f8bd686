/* Assertions on what a receiver took. Series are named as name{key=value,...}. */
#pragma once

#include "tests/unit/core.h"
#include "tests/unit/statsd/receiver.h"

#define ROOMY 1000000

typedef VEC(char) bytes_t;

static inline void add(bytes_t *bytes, const char *text)
{
    vec_append(bytes, text, strlen(text));
}

static inline struct text text_in(const bytes_t *bytes)
{
    return (struct text){bytes->at, bytes->count};
}

static inline const struct moments *series_of(const struct receiver *receiver, const char *series)
{
    struct changes_cursor cursor = {.changes = &receiver->seal->changes};
    struct text key;
    for (const struct moments *moments; (moments = changes_next(&cursor, &key));)
        if (strcmp(KEY_EXCERPT(key), series) == 0)
            return moments;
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

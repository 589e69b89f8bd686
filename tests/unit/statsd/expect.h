/* Assertions on what a text of StatsD lines means. */
#pragma once

#include "tests/unit/statsd/check.h"

#define GAUGE "g{metric_type=gauge}"
#define TAGGED_GAUGE "g{a=b,metric_type=gauge}"

/* Reads the text once, and in another receiver again and again: a known spelling takes another path
 * than a new one, and both must give the same bits. */
static inline struct receiver *take(const char *text)
{
    struct receiver *cold = receiver_new(ROOMY), *warm = receiver_new(ROOMY);
    for (size_t turn = 0; turn < 3; turn++) {
        receiver_seal(warm);
        tally_free(warm->intake.refusals);
        warm->intake.refusals = NULL;
        warm->bad_lines = 0;
        statsd_gauges_free(&warm->gauges);
        statsd_gauges_init(&warm->gauges);
        receiver_read(warm, text_of(text));
        receiver_close(warm);
    }
    receiver_read(cold, text_of(text));
    receiver_close(cold);
    assert_true(receivers_agree(cold, warm));
    receiver_free(cold);
    return warm;
}

static inline void expect(const char *text, const char *series, double count, double sum,
                          double last)
{
    struct receiver *receiver = take(text);
    if (receiver->bad_lines > 0 || receiver->seal->changes.count != 1)
        fail_msg("%s gives %zu series. %s", text, receiver->seal->changes.count,
                 receiver->latest.text);
    assert_series(receiver, series, count, sum, last);
    receiver_free(receiver);
}

/* Between two good lines, which must count as if it were not there. */
static inline void expect_refusal(const char *line, reason_t reason, const char *message)
{
    char text[8192];
    snprintf(text, sizeof text, "t:1|ms\n%s\nt:2|ms\n", line);
    struct receiver *receiver = take(text);
    if (receiver->bad_lines != 1 || refused_for(receiver, reason) != 1)
        fail_msg("%s is not refused once for its reason. %s", line, receiver->latest.text);
    assert_contains(receiver->latest.text, message);
    assert_int_equal(receiver->seal->changes.count, 1);
    assert_series(receiver, "t", 2, 3, 2);
    receiver_free(receiver);
}

/* The moments of the seal's one series from before its own span. */
static inline struct moments earlier_moments(const struct receiver *receiver)
{
    assert_int_equal(receiver->seal->changes.earlier.count, 1);
    Piece__Part *part = piece_unpack(receiver->seal->changes.earlier.at[0]);
    assert_int_equal(part_series_count(part), 1);
    struct moments moments = *moments_column(part->moments);
    message_free(part);
    return moments;
}

/* What the two fuzzers of OTLP share. A request must give the same bits whether it is read at once,
 * or in the smallest slices with a retry from its middle. */
#pragma once

#include "daemon/stats/quantile.h"
#include "tests/unit/otlp/sink.h"

#define MAX_SERIES 100000

static void check_series(const struct sink *sink, size_t place)
{
    const struct moments *moments = sink_moments(sink, place);
    assert(moments->count.hi > 0 && isfinite(moments->sum.hi) && isfinite(moments->mean.hi));
    static struct histogram bins;
    histogram_read(&bins, delta_sketch(&sink->taken.by_key, place));
    assert(histogram_weight(&bins) <= moments->count.hi * (1 + COUNT_ROUNDING));
    for (size_t i = 1; i < bins.count; i++)
        assert(bins.bins[i - 1] < bins.bins[i]);
    double median = 0;
    if (bins.count > 0)
        histogram_quantiles(&bins, moments, &(double){0.5}, 1, &median);
    assert(isfinite(median));
}

static int fuzz_otlp(const struct otlp_form *form, const uint8_t *data, size_t size)
{
    struct text body = {(const char *)data, size};
    struct sink *whole = sink_new(MAX_SERIES), *sliced = sink_new(MAX_SERIES);
    sink_post(whole, form, body, 1u << 30, SIZE_MAX);
    sink_post(sliced, form, body, 1, size / 2);
    assert(sinks_agree(whole, sliced));
    assert(sink_accepted(whole) + sink_refused(whole) <= otlp_body_count(form, body, 0));
    for (size_t i = 0; i < whole->taken.keys.count; i++)
        check_series(whole, i);
    for (unsigned reason = 0; whole->intake.refusals && reason < REASON_COUNT; reason++) {
        const char *message = whole->intake.refusals->reasons[reason].message;
        assert(!message || !text_fault(text_of(message)));
    }
    otlp_body_has_dated(form, body, SINK_NOW_SECONDS);
    sink_free(sliced);
    sink_free(whole);

    /* A cluster that soon has no room, and a sender that retries. */
    struct sink *crowded = sink_new(2);
    for (size_t turn = 0; turn < 2; turn++)
        sink_post(crowded, form, body, 4096, SIZE_MAX);
    sink_free(crowded);
    return 0;
}

#include "daemon/otlp/parser/buckets.h"
#include "daemon/stats/quantile.h"
#include "tests/unit/otlp/requests.h"

#define SAMPLES 6000
#define MAX_BUCKETS 40000

static struct histogram bins;

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* OTLP's definition of a magnitude's bucket. */
static int32_t bucket_of(double magnitude, int scale)
{
    return (int32_t)ceill(ldexpl(log2l(magnitude), scale)) - 1;
}

/* Counts samples whose magnitudes are from `least` on, and span that many buckets. */
static void check_quantiles(int scale, double least, uint32_t span, uint64_t *seed)
{
    static uint64_t counts[2][MAX_BUCKETS + 2];
    static double samples[SAMPLES];
    memset(counts, 0, sizeof counts);
    Otlp__Buckets sides[2] = {OTLP__BUCKETS__INIT, OTLP__BUCKETS__INIT};
    Otlp__ExponentialPoint point = OTLP__EXPONENTIAL_POINT__INIT;
    point.scale = scale;
    point.count = SAMPLES;
    point.positive = &sides[0];
    point.negative = &sides[1];
    for (size_t side = 0; side < 2; side++) {
        sides[side].offset = bucket_of(least, scale);
        sides[side].bucket_counts = counts[side];
        sides[side].n_bucket_counts = span + 2;
    }
    for (size_t i = 0; i < SAMPLES; i++) {
        double magnitude = least * exp2(ldexp(random_unit(seed) * span, -scale));
        bool is_zero = i % 50 == 0, is_negative = i % 3 == 0;
        samples[i] = is_zero ? 0 : is_negative ? -magnitude : magnitude;
        point.zero_count += is_zero;
        counts[is_negative][bucket_of(magnitude, scale) - sides[0].offset] += !is_zero;
    }
    qsort(samples, SAMPLES, sizeof *samples, compare_doubles);

    struct error error;
    assert_true(otlp_buckets_check(&point, &error));
    assert_null(otlp_buckets_read(&point, &bins));
    histogram_fit(&bins);
    assert_double_is(histogram_weight(&bins), SAMPLES);
    /* The error is that of the sender's buckets, or what any sketch has. */
    double stated = histogram_error(&bins), own = exp2(exp2(-scale - 1)) - 1;
    assert_true(span > HISTOGRAM_SIDE_BINS || stated <= fmax(0.006, 1.1 * own + 0.001));
    struct moments moments =
        moments_of_histogram(SAMPLES, 0, (struct extremes){-VALUE_MAX, VALUE_MAX, true, true});
    for (size_t rank = 1; rank < SAMPLES; rank += 7) {
        double quantile = ((double)rank - 0.5) / SAMPLES, exact = samples[rank - 1], found;
        histogram_quantiles(&bins, &moments, &quantile, 1, &found);
        if (!(fabs(found - exact) <= stated * fabs(exact)))
            fail_msg("at scale %d, %g is not within %g of %g", scale, found, stated, exact);
    }
}

TEST(quantiles_are_within_the_stated_error_at_every_scale)
{
    uint64_t seed = 1;
    for (int scale = BIN_SCALE - BIN_MAX_SHIFT; scale <= 20; scale++) {
        uint32_t widest = (uint32_t)fmin(ldexp(600, scale), MAX_BUCKETS);
        check_quantiles(scale, 1e-90, widest, &seed);
        check_quantiles(scale, 0.9, widest < 320 ? widest / 2 : 160, &seed);
    }
}

#define EXPONENTIAL(point) REQUEST(METRIC("e", "exponentialHistogram", "{" point "}", DELTA))

static const struct histogram *sketch_of_e(void)
{
    histogram_read(&bins, delta_sketch(&json_sink->taken.by_key, place_of("e")));
    return &bins;
}

TEST(the_bins_of_powers_of_two_are_those_of_the_samples_themselves)
{
    post(EXPONENTIAL("'count':3,'sum':3,'scale':20,'zeroCount':1,'zeroThreshold':2.9e-39,"
                     "'negative':{'offset':-1,'bucketCounts':[1,0]},"
                     "'positive':{'offset':2097150,'bucketCounts':['0','1']}"));
    const int32_t expected[] = {bin_of(-1), 0, bin_of(4)};
    assert_int_equal(sketch_of_e()->count, 3);
    assert_memory_equal(bins.bins, expected, sizeof expected);
}

TEST(a_side_with_no_values_makes_nothing_coarser)
{
    post(EXPONENTIAL("'count':1,'sum':3,'scale':0,'negative':{'bucketCounts':[0]},"
                     "'positive':{'offset':1,'bucketCounts':[1]}"));
    assert_true(sketch_of_e()->shifts.negative == 0 && bins.shifts.positive == BIN_SCALE);
}

TEST(a_running_histogram_counts_once_while_its_scale_falls)
{
#define TOTAL(time, point)                                                                         \
    REQUEST(METRIC("e", "exponentialHistogram", "{" FROM_TO(1800, time) "," point "}", CUMULATIVE))
    post(TOTAL(1810, "'count':0,'scale':20"));
    post(TOTAL(1820, "'count':2,'sum':3,'scale':1,'positive':{'bucketCounts':[1,1]}"));
    post(TOTAL(1830, "'count':3,'sum':13,'scale':-1,'positive':{'bucketCounts':[2,1]}"));
    assert_series("e", 3, 13);
    assert_true(sketch_of_e()->count == 2 && bins.weights[0] == 2 && bins.weights[1] == 1);
    assert_double_is(histogram_range(&bins, 1).low, 4);
    assert_double_is(histogram_range(&bins, 1).high, 16);
}

TEST(buckets_that_no_bins_can_hold_give_no_quantiles)
{
    static const char *const cases[][2] = {
        {EXPONENTIAL("'count':1,'sum':1,'scale':-6,'positive':{'bucketCounts':[1]}"), "2^32"},
        {EXPONENTIAL("'count':1,'sum':1,'zeroCount':1,'zeroThreshold':2"), "zero_threshold"},
        {EXPONENTIAL("'count':1,'sum':1"), "\"e\" was counted without quantiles"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        post(cases[i][0]);
        assert_contains(json_sink->warning.text, cases[i][1]);
    }
    assert_series("e", 3, 3);
    assert_int_equal(sketch_of_e()->count, 0);
}

TEST(buckets_that_cannot_be_right_are_refused)
{
#define ONE_IN(bucket) "'count':1,'sum':1,'negative':{'offset':" bucket ",'bucketCounts':[1]}"
    post_refused(EXPONENTIAL(ONE_IN("0") ",'zeroCount':1"), REASON(BAD_SUMMARY),
                 "its count is 1, but its buckets hold 2");
    post_refused(
        EXPONENTIAL("'count':1,'sum':1,'positive':{'bucketCounts':['18446744073709551615',2]}"),
        REASON(BAD_SUMMARY), "its count is 1");
    post_refused(EXPONENTIAL(ONE_IN("0") ",'scale':2147483647"), REASON(BAD_SUMMARY), "scale");
    post_refused(EXPONENTIAL(ONE_IN("333")), REASON(VALUE_TOO_LARGE), "2^333");
    post_refused(EXPONENTIAL(ONE_IN("-2147483648")), REASON(BAD_SUMMARY), "2^-2147483648");
    assert_int_equal(sink_accepted(json_sink), 0);
    post(EXPONENTIAL(ONE_IN("332")));
    post(EXPONENTIAL(ONE_IN("-1075")));
    assert_true(sketch_of_e()->count == 2 && bins.bins[1] < 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SINKS(quantiles_are_within_the_stated_error_at_every_scale),
        WITH_SINKS(the_bins_of_powers_of_two_are_those_of_the_samples_themselves),
        WITH_SINKS(a_side_with_no_values_makes_nothing_coarser),
        WITH_SINKS(a_running_histogram_counts_once_while_its_scale_falls),
        WITH_SINKS(buckets_that_no_bins_can_hold_give_no_quantiles),
        WITH_SINKS(buckets_that_cannot_be_right_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
